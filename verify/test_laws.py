"""The laws under plain pytest: `pytest verify [--law-profile quick] [--law-seed N]`."""

import pytest

from majorant_verify import casefile
from majorant_verify.law import all_laws
from majorant_verify.reporting import display
from majorant_verify.results import Verdict
from majorant_verify.verifying.realdata import default_dataset
from majorant_verify.verifying.search import PROFILES, check_law


@pytest.mark.parametrize("law", all_laws().values(), ids=all_laws())
def test_law(law, pytestconfig, tmp_path):
    profile, seed = pytestconfig.getoption("law_profile"), pytestconfig.getoption("law_seed")
    result = check_law(law, PROFILES[profile], seed, default_dataset())
    if result.verdict is Verdict.SKIPPED:
        pytest.skip(result.reason)
    if found := result.found:
        file = tmp_path / f"{law.id}.json"
        casefile.save(file, law.id, found)
        console = display.new_console()
        display.show_failure(console, law, found.case, found.failure, result.verdict, file)
    assert result.passed, f"{law.id} is {result.verdict} with seed {seed}: {result.reason}"
