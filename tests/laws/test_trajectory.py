"""What the runner of trajectories excuses, and what it does not."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import majorant as mj
from majorant_verify import casefile, cases
from majorant_verify.law import all_laws
from majorant_verify.verifying.judge import judge

SQUARE_LOSS = {
    "optimizer": "sgd",
    "options": {"momentum": 0.0, "weight_decay": 0.0},
    "loss": "quadratic",
    "slopes": np.ones((1, 1, 1)),
    "offsets": np.zeros((1, 1)),
    "start": np.ones(1),
    "comparator": np.zeros(1),
    "weights": np.full(3, 0.25),
}


def test_a_run_that_diverges_by_its_rule_is_not_applicable():
    steep = SQUARE_LOSS | {"slopes": np.full((1, 1, 1), 1e30)}
    assert judge(all_laws()["last.implicit"], steep).status == "not-applicable"


def test_a_run_that_diverges_by_a_fault_fails(monkeypatch):
    def hasty(params, lr, **options):
        return mj.SGD(params, lr * 1e120, **options)

    assert judge(all_laws()["last.implicit"], SQUARE_LOSS).status == "holds"
    monkeypatch.setitem(cases.OPTIMIZERS, "sgd", hasty)
    assert "after a wrong step 1" in judge(all_laws()["last.implicit"], SQUARE_LOSS).failure.label


def test_a_file_of_release_0_2_names_the_last_iterate_form_otherwise(tmp_path):
    case = SQUARE_LOSS | {"led": True}
    document = {"format": 1, "law": "last.coupling", "case": case}
    (file := tmp_path / "case.json").write_text(json.dumps(document, default=casefile._encode))
    law_id, loaded = casefile.load(file)
    assert loaded["last_iterate"]
    assert judge(all_laws()[law_id], loaded).status == "holds"


@pytest.mark.parametrize("shape", [[2], [3], [2, 2]])
@settings(max_examples=40)
@given(
    method=cases.methods(cases.DENSE, plain=True),
    roundings=st.sampled_from([15.9, 255.0]) | st.floats(1, 1e4),
    first=st.sampled_from([1.0, 1e-7, 0.0]),
)
def test_the_dense_bounds_cover_a_part_that_passes_for_rounding(shape, method, roundings, first):
    axis = np.eye(np.prod(shape))[0]
    case = {"shapes": [shape], "block_size": None, "transposed": False, "theta": 0 * axis}
    stream = np.array([first * axis, axis + (1 - axis) * roundings * 2.0**-53])
    case |= method | {"stream": stream, "rates": np.array([0.0, 1.0])}
    assert judge(all_laws()["step.dense"], case).status == "holds"
