"""A counterexample loses whole steps and coordinates, whatever its arrays are called."""

import numpy as np

from majorant_verify.verifying.trim import lengths_of, trimmed


def case_of(steps, d):
    table = np.arange(steps * d).reshape(steps, d)
    return {"table": table, "gains": np.arange(steps), "frame": np.eye(d), "pair": np.ones(2)}


def test_axes_that_have_differed_are_cut_apart_and_others_together():
    def still_fails(case):
        steps, d = case["table"].shape
        assert lengths_of(case) == lengths_of(case_of(steps, d))
        return {6, 14} <= set(case["table"].flat)

    smallest = trimmed(case_of(4, 4), [lengths_of(case_of(2, 3))], still_fails)
    assert smallest["table"].tolist() == [[6], [14]]
    assert smallest["gains"].tolist() == [1, 3]
