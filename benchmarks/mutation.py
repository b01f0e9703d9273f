"""Mutation testing of the library's numerical core, with the laws as the only tests.

Each law is run once on the library as it is. A mutant then meets the laws of its file, cheapest
first, in a forked process that stops at the first kill.
"""

import argparse
import json
import multiprocessing
import os
import random
import resource
import shutil
import sys
import tempfile
import time
import tomllib
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, as_completed
from fnmatch import fnmatch
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from mutants import mutants

ROOT = Path(__file__).parents[1]
LIBRARY = Path(find_spec("majorant").origin).parent
LABELS = Path(__file__).with_name("mutation_labels.toml")

_DIAGONAL = "step.reference check.diagonal"
_DENSE = "step.dense variation.adagrad variation.shampoo envelope.diagonal"
_SPECTRAL = "variation.value envelope.dominates envelope.certificate envelope.diagonal"
_RECORD = "step.resume regret.scope"
_DOMAIN = "step.domain regret.projected last.projected"
_SOLVER = "svm.stage svm.descent svm.finite"
_FIT = f"{_SOLVER} svm.classes svm.kernel"
# The numerical core, with the laws that bear on each file.
LAWS = {
    "_metric.py": f"{_DOMAIN} step.dense step.resume regret.momentum variation.shampoo",
    "_spectral/__init__.py": f"{_SPECTRAL} step.dense",
    "_spectral/batch.py": _SPECTRAL,
    "_spectral/jacobi.py": _SPECTRAL,
    "_spectral/tridiagonal.py": _SPECTRAL,
    "bounds.py": "regret.trace regret.variation regret.momentum regret.convex regret.scope "
    "last.implicit last.explicit last.linear-decay last.projected average.expected",
    "domains.py": f"{_DOMAIN} regret.reddi false.euclidean-projection",
    "mm.py": "mm.descent mm.loop svm.descent",
    "monotone.py": f"{_SPECTRAL} variation.lower step.dense",
    "schedules.py": "last.weights last.linear-decay last.refined last.implicit",
    "optim/base.py": f"{_DIAGONAL} {_RECORD} step.dense regret.projected regret.momentum",
    "optim/dense.py": f"{_DENSE} {_RECORD} regret.projected",
    "optim/diagonal.py": f"{_DIAGONAL} {_RECORD} regret.projected regret.momentum",
    "optim/host.py": f"{_DIAGONAL} variation.value step.resume regret.momentum",
    "optim/kernels.py": _DIAGONAL,
    "optim/last_iterate.py": "last.coupling last.core last.projected step.resume",
    "optim/presets.py": f"{_DIAGONAL} step.dense regret.scope",
    "optim/rank_one.py": "step.dense variation.adagrad",
    "optim/recipe.py": f"{_DIAGONAL} {_RECORD} variation.value regret.reddi step.dense",
    "optim/roots.py": _DENSE,
    "optim/rule.py": _DIAGONAL,
    "optim/tiles.py": "step.dense step.resume",
    "svm/ascent.py": "svm.stage",
    "svm/condensed.py": "svm.stage",
    "svm/descent.py": _SOLVER,
    "svm/passes.py": f"{_SOLVER} svm.invariance svm.local-minimum svm.streaming",
    "svm/record.py": f"{_SOLVER} svm.invariance",
    "svm/classifier.py": "svm.classes svm.kernel",
    "svm/direction.py": _SOLVER,
    "svm/estimators.py": f"{_FIT} svm.invariance svm.sparsity svm.local-minimum",
    "svm/kernel.py": "svm.kernel svm.stage",
    "svm/kernel_solver.py": "svm.kernel",
    "svm/loss.py": "svm.loss mm.majorizes svm.tighter svm.stage svm.local-minimum svm.ties",
    "svm/multipliers.py": _SOLVER,
    "svm/newton.py": _SOLVER,
    "svm/problem.py": f"{_SOLVER} svm.kernel svm.invariance",
    "svm/rows.py": f"{_SOLVER} svm.invariance svm.local-minimum svm.streaming",
    "svm/solver.py": f"{_SOLVER} svm.invariance mm.majorizes",
    "svm/stochastic.py": "svm.streaming",
    "svm/streaming.py": "svm.streaming",
    "svm/targets.py": "svm.stage svm.classes svm.invariance",
    "svm/truncation.py": f"{_FIT} svm.local-minimum svm.sparsity svm.ties mm.descent",
}
TARGET = 0.95

SAME_BEHAVIOUR = {
    "equivalent": "gives the same results, up to rounding or the solver's stated tolerance",
    "speed": "changes only the time or the memory that a result takes",
    "validation": "changes only how invalid input is refused",
}
_FIRST_CASES = 12
# A mutant gets this multiple of the time that its laws took without it.
_SLOWDOWN = 2
_STARTING_SECONDS, _COMPILING_SECONDS = 10, 60
_MEMORY = 6 * 2**30


def forked(cache, seconds, function, *arguments):
    """Its result, or None if it crashed or ran out of CPU time. The library is imported anew."""

    def child():
        resource.setrlimit(resource.RLIMIT_CPU, (int(seconds), int(seconds)))
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, _MEMORY))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.environ["NUMBA_CACHE_DIR"] = str(cache)
        import_module("numba.core.config").reload_config()
        import_module("hypothesis.configuration").set_hypothesis_home_dir(cache / "hypothesis")
        import_module("threadpoolctl").threadpool_limits(1)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        sender.send(function(*arguments))

    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    sender.close()
    try:
        # A deadlock uses no CPU time, so the clock has a limit as well.
        return receiver.recv() if receiver.poll(4 * seconds) else None
    except EOFError:
        return None
    finally:
        process.kill()
        process.join()


def run_law(law_id, profile, seed):
    """`profile` is a name, or None for a first look at a few cases."""
    from majorant_verify.law import all_laws
    from majorant_verify.verifying.realdata import default_dataset
    from majorant_verify.verifying.search import PROFILES, Profile, check_law

    law, full = all_laws()[law_id], PROFILES.get(profile)
    sizes = (full.cases, full.solver_cases) if full else (_FIRST_CASES, _FIRST_CASES // 2)
    data = default_dataset() if full and law.real_cases else None
    return check_law(law, Profile(*sizes, shrink_seconds=0), seed, data)


def baseline(law_id, profile, seed):
    started = time.process_time()
    passed = run_law(law_id, None, seed).verdict != "violated"
    return {
        "passed": passed and run_law(law_id, profile, seed).passed,
        "seconds": time.process_time() - started,
    }


def killer(mutant, ids, profile, seed):
    """The first law that fails, or nothing."""
    mutant.install()
    try:
        for stage in (None, profile):
            for law_id in ids:
                result = run_law(law_id, stage, seed)
                if result.verdict == "violated" or (stage and not result.passed):
                    return law_id
    except Exception as error:
        return f"{type(error).__name__} outside a case"
    return ""


def laws_of(mutant):
    return set(LAWS[mutant.file.relative_to(LIBRARY).as_posix()].split())


def fate(mutant, laws, cache, profile, seed):
    ids = sorted(laws_of(mutant), key=lambda id: laws[id]["seconds"])
    seconds = _SLOWDOWN * sum(laws[id]["seconds"] for id in ids)
    seconds += _STARTING_SECONDS + _COMPILING_SECONDS * mutant.compiled
    with tempfile.TemporaryDirectory() as scratch:
        own = Path(scratch, "cache")
        shutil.copytree(cache, own, ignore=shutil.ignore_patterns("*.nb?" * mutant.compiled))
        found = forked(own, seconds, killer, mutant, ids, profile, seed)
    return {"killer": "a crash or a timeout" if found is None else found}


def journalled(file, calls, jobs):
    """The result of each call, by its key. Those that the file holds are not made again."""
    results = json.loads(file.read_bytes()) if file.exists() else {}
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"))
    try:
        keys = {pool.submit(*call): key for key, call in calls.items() if key not in results}
        for future in as_completed(keys):
            key, result = keys[future], future.result()
            if not (result and result.get("passed", True)):
                sys.exit(f"{key} does not pass on the library as it is")
            results[key] = result
            file.write_text(json.dumps(results))
            print(key, result, flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    return {key: results[key] for key in calls}


def report(everything, fates, arguments):
    labels = tomllib.loads(LABELS.read_text(encoding="utf-8"))
    label_of = {key: (kind, why) for kind, group in labels.items() for key, why in group.items()}
    survivors = {
        key: label_of.get(key, ("unlabelled", "counted as a gap"))
        for key, result in fates.items()
        if not result["killer"]
    }
    killed, kinds = len(fates) - len(survivors), Counter(kind for kind, _ in survivors.values())
    changing = len(fates) - sum(kinds[kind] for kind in SAME_BEHAVIOUR)
    crashes = sum(result["killer"].startswith("a crash") for result in fates.values())
    files = Counter(key.partition(":")[0] for key in fates)
    alive = Counter(key.partition(":")[0] for key in survivors)
    gaps = Counter(
        k.partition(":")[0] for k, (kind, _) in survivors.items() if kind not in SAME_BEHAVIOUR
    )
    only = "".join(f" --file '{glob}'" for glob in arguments.file or [])
    share = killed / changing if changing else 1.0
    return share, [
        "# Mutation testing",
        "",
        f"Generated by `nox -s mutation -- --seed {arguments.seed} --sample {len(fates)}{only}`.",
        "A random sample of",
        f"{len(fates)} of the {len(everything)} mutants met the laws of their files, at the",
        f"{arguments.profile} profile. Checks of arguments, threads and files are not mutated.",
        "",
        f"**{killed} of the {changing} mutants that change behaviour were killed",
        f"({share:.1%}).** That is {killed / len(fates):.1%} of the whole sample, and",
        f"{crashes} of the kills are crashes or timeouts. The kinds of the survivors are",
        "model-labelled, from reading the source, and are not proved.",
        "",
        "| kind of survivor | meaning | count |",
        "| --- | --- | ---: |",
        *(f"| {kind} | {meaning} | {kinds[kind]} |" for kind, meaning in SAME_BEHAVIOUR.items()),
        f"| gap | changes a result, and no law notices | {changing - killed} |",
        "",
        "| file | sampled | survived | gaps |",
        "| --- | ---: | ---: | ---: |",
        *(f"| `{file}` | {files[file]} | {alive[file]} | {gaps[file]} |" for file in sorted(files)),
        "",
        "| survivor | kind | reason |",
        "| --- | --- | --- |",
        *(
            f"| `{key.replace('|', '¦')}` | {kind} | {why} |"
            for key, (kind, why) in sorted(
                survivors.items(), key=lambda item: (item[1][0], item[0])
            )
        ),
        "",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, default=200, help="how many mutants to run")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--profile", choices=["quick", "release"], default="quick")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="mutants at a time")
    parser.add_argument(
        "--file", action="append", metavar="GLOB", help="only these files, such as 'svm/*'"
    )
    parser.add_argument("--keep", type=Path, help="a folder in which a run can be resumed")
    parser.add_argument("--out", type=Path, default=ROOT / "reports")
    arguments = parser.parse_args()
    # Imported once here, so that no fork pays for them.
    for name in ("cvxpy", "hypothesis.strategies", "numba", "sklearn.svm", "sklearn.datasets"):
        import_module(name)

    files = [file for file in LAWS if any(fnmatch(file, glob) for glob in arguments.file or "*")]
    if not files:
        parser.error(f"--file matches none of {', '.join(LAWS)}")
    everything = [mutant for file in files for mutant in mutants(LIBRARY / file, LIBRARY)]
    # Ranked by their own keys, so that an edit of the library changes little of the sample.
    ranked = sorted(everything, key=lambda m: random.Random(f"{arguments.seed} {m.key}").random())
    sample = ranked[: arguments.sample]

    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        cache, run = folder / "cache", (arguments.profile, arguments.seed)
        cache.mkdir(parents=True, exist_ok=True)
        ids = sorted({id for mutant in sample for id in laws_of(mutant)})
        calls = {id: (forked, cache, 600, baseline, id, *run) for id in ids}
        laws = journalled(folder / "laws.json", calls, arguments.jobs)
        calls = {mutant.key: (fate, mutant, laws, cache, *run) for mutant in sample}
        fates = journalled(folder / "fates.json", calls, arguments.jobs)

    share, lines = report(everything, fates, arguments)
    (arguments.out / "mutation.md").write_text("\n".join(lines), encoding="utf-8")
    print("\n".join(lines))
    sys.exit(share < TARGET)


if __name__ == "__main__":
    main()
