"""Mutation testing of the library's numerical core, with the laws as the only tests.

Each law is run once on the library as it is, to see which lines it reaches. A mutant then meets
the laws that reach it, cheapest first, in a forked process that stops at the first kill.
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
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from mutants import mutants

ROOT = Path(__file__).parents[1]
LIBRARY = Path(find_spec("majorant").origin).parent
LABELS = Path(__file__).with_name("mutation_labels.toml")

CORE = ["*.py", "optim/*.py", "svm/*.py"]
# These hold no arithmetic of the methods: threads, files, arguments and refusals.
PLUMBING = {"__init__", "_checks", "_intrinsics", "_jit", "_lapack", "_locks", "_team"}
PLUMBING |= {"arguments", "cli", "guard", "saving", "tensors"}
TARGET = 0.95

SAME_BEHAVIOUR = {
    "equivalent": "gives the same results, up to rounding or the solver's stated tolerance",
    "speed": "changes only the time or the memory that a result takes",
    "validation": "changes only how invalid input is refused",
}
_FIRST_CASES = 12
# A mutant gets this multiple of the time that its laws took when they were traced.
_SLOWDOWNS = {"quick": 2, "release": 16}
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
    from majorant_verify.realdata import default_dataset
    from majorant_verify.search import PROFILES, Profile, check_law

    law, full = all_laws()[law_id], PROFILES.get(profile)
    sizes = (full.cases, full.solver_cases) if full else (_FIRST_CASES, _FIRST_CASES // 2)
    data = default_dataset() if full and law.real_cases else None
    return check_law(law, Profile(*sizes, shrink_seconds=0), seed, data)


def law_ids():
    """A false claim is there to be refuted, and guards no code."""
    laws = import_module("majorant_verify.law").all_laws()
    return [id for id, law in laws.items() if not law.false]


def reach(law_id, seed):
    """Whether the law passes, its CPU time, and the lines of each file that it runs."""
    law_ids()
    prefix, lines = f"{LIBRARY}{os.sep}", {}

    def on_line(frame, *_):
        lines.setdefault(frame.f_code.co_filename.removeprefix(prefix), set()).add(frame.f_lineno)
        return on_line

    started = time.process_time()
    sys.settrace(lambda frame, *_: on_line if frame.f_code.co_filename.startswith(prefix) else None)
    result = run_law(law_id, "quick", seed)
    sys.settrace(None)
    reached = {file: sorted(numbers) for file, numbers in lines.items()}
    return {"passed": result.passed, "seconds": time.process_time() - started, "lines": reached}


def relevant(mutant, laws):
    """Compiled code counts as reached with its folder, and a constant with its file."""
    file = mutant.file.relative_to(LIBRARY)

    def reaches(lines):
        if mutant.compiled:
            return any(Path(other).parent == file.parent for other in lines)
        own = set(lines.get(str(file), []))
        return bool(own if mutant.lines is None else own.intersection(mutant.lines))

    chosen = [id for id, law in laws.items() if law["passed"] and reaches(law["lines"])]
    return sorted(chosen, key=lambda id: laws[id]["seconds"])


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


def fate(mutant, laws, cache, profile, seed):
    if not (ids := relevant(mutant, laws)):
        return {"killer": "", "laws": 0}
    seconds = _SLOWDOWNS[profile] * sum(laws[id]["seconds"] for id in ids)
    seconds += _STARTING_SECONDS + _COMPILING_SECONDS * mutant.compiled
    with tempfile.TemporaryDirectory() as scratch:
        own = Path(scratch, "cache")
        shutil.copytree(cache, own, ignore=shutil.ignore_patterns("*.nb?" * mutant.compiled))
        found = forked(own, seconds, killer, mutant, ids, profile, seed)
    return {"killer": "a crash or a timeout" if found is None else found, "laws": len(ids)}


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
    return killed / changing, [
        "# Mutation testing",
        "",
        f"Generated by `nox -s mutation` with seed {arguments.seed}. A random sample of",
        f"{len(fates)} of the {len(everything)} mutants met the laws that reach them, at the",
        f"{arguments.profile} profile. Checks of arguments, threads and files are not mutated.",
        "",
        f"**{killed} of the {changing} mutants that change behaviour were killed",
        f"({killed / changing:.1%}).** That is {killed / len(fates):.1%} of the whole sample, and",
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
    parser.add_argument("--profile", choices=_SLOWDOWNS, default="quick")
    parser.add_argument("--keep", type=Path, help="a folder in which a run can be resumed")
    parser.add_argument("--out", type=Path, default=ROOT / "reports")
    arguments = parser.parse_args()
    # Imported once here, so that no fork pays for them.
    for name in ("cvxpy", "hypothesis.strategies", "numba", "sklearn.svm", "sklearn.datasets"):
        import_module(name)

    files = sorted({file for pattern in CORE for file in LIBRARY.glob(pattern)})
    core = [file for file in files if file.stem not in PLUMBING]
    everything = [mutant for file in core for mutant in mutants(file, LIBRARY)]
    # Ranked by their own keys, so that an edit of the library changes little of the sample.
    ranked = sorted(everything, key=lambda m: random.Random(f"{arguments.seed} {m.key}").random())
    sample = ranked[: arguments.sample]

    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        cache, file = folder / "cache", folder / "journal.json"
        cache.mkdir(parents=True, exist_ok=True)
        journal = json.loads(file.read_bytes()) if file.exists() else {"laws": {}, "fates": {}}

        def once(section, key, function, *more):
            if key not in journal[section]:
                journal[section][key] = result = function(*more)
                if result is None:
                    sys.exit(f"{key} cannot run on the library as it is")
                file.write_text(json.dumps(journal))
                print(key, {k: v for k, v in result.items() if k != "lines"}, flush=True)
            return journal[section][key]

        ids, seed = forked(cache, 600, law_ids), arguments.seed
        laws = {id: once("laws", id, forked, cache, 600, reach, id, seed) for id in ids}
        settings = laws, cache, arguments.profile, seed
        fates = {m.key: once("fates", m.key, fate, m, *settings) for m in sample}

    share, lines = report(everything, fates, arguments)
    (arguments.out / "mutation.md").write_text("\n".join(lines), encoding="utf-8")
    print("\n".join(lines))
    sys.exit(share < TARGET)


if __name__ == "__main__":
    main()
