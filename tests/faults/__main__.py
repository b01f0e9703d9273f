"""Checks the given laws against whichever library is imported, and reports in this folder."""

import sys
from dataclasses import replace
from pathlib import Path

from majorant_verify import casefile
from majorant_verify.law import all_laws
from majorant_verify.reporting.report import Report, report_text
from majorant_verify.verifying.realdata import default_dataset
from majorant_verify.verifying.search import PROFILES, check_law

report = Report(0, "release", "default", [])
for law in map(all_laws().get, sys.argv[1:]):
    for profile in ("quick", "release"):
        unshrunk = replace(PROFILES[profile], shrink_seconds=0)
        result = check_law(law, unshrunk, report.seed, law.real_cases and default_dataset())
        if result.verdict == "violated":
            break
    if result.found:
        result.counterexample = f"{law.id}.json"
        casefile.save(Path(result.counterexample), law.id, result.found)
    report.laws.append(result)
Path("report.json").write_text(report_text(report.document()), "utf-8")
