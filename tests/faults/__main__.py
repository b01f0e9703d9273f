"""For each line of input, checks laws against the library in a folder, and reports there.

Each line gets a fork of this process, which has done the slow imports of other people's packages.
"""

import json
import multiprocessing
import os
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numba
from hypothesis.configuration import set_hypothesis_home_dir

_SLOW_IMPORTS = "cvxpy mpmath scipy.special sklearn.datasets sklearn.svm hypothesis.strategies"
_SECONDS = 600


def check(folder, law_ids):
    os.chdir(folder)
    os.dup2(2, 1)
    sys.path.insert(0, folder)
    import majorant
    from majorant_verify import casefile
    from majorant_verify.law import all_laws
    from majorant_verify.reporting.report import report_text
    from majorant_verify.verifying.realdata import default_dataset
    from majorant_verify.verifying.search import PROFILES, check_law

    assert Path(majorant.__file__).is_relative_to(folder)
    results = []
    for law in map(all_laws().get, law_ids):
        for profile in ("quick", "release"):
            unshrunk = replace(PROFILES[profile], shrink_seconds=0)
            result = check_law(law, unshrunk, 0, law.real_cases and default_dataset())
            if result.verdict == "violated":
                break
        if result.found:
            result.counterexample = f"{law.id}.json"
            casefile.save(Path(result.counterexample), law.id, result.found)
        results.append(result.record())
    Path("report.json").write_text(report_text({"laws": results}), "utf-8")


set_hypothesis_home_dir(Path.cwd())  # It keeps there the constants that it reads from our source.
for name in _SLOW_IMPORTS.split():
    import_module(name)
numba.njit(lambda: 0)()  # Numba loads most of itself at the first call.
for line in sys.stdin:
    child = multiprocessing.get_context("fork").Process(target=check, args=json.loads(line))
    child.start()
    child.join(_SECONDS)
    child.kill()
    print(child.exitcode, flush=True)
