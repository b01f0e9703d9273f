"""The two tests that optimizers usually get. Each says whether the subject fails it."""

import numpy as np

from majorant_verify.checking.reference import follows
from majorant_verify.checking.runs import SubjectError, traced
from majorant_verify.checking.specs import chosen
from majorant_verify.checking.trial import Tensor, Trial
from majorant_verify.subjects.subject import Subject


def loss_does_not_fall(entry):
    """Twenty steps on ‖θ‖², with lr = 0.01 and the other defaults."""
    theta = np.random.default_rng(0).normal(size=(3, 4))
    before = (theta**2).sum()
    with np.errstate(all="ignore"):
        try:
            optimizer = Subject(entry.subject).start([theta], {"lr": 0.01})
            for _ in range(20):
                optimizer.step([2 * theta])
        except Exception:
            return True
    return not (theta**2).sum() < before


def differs_on_one_input(entry):
    """Twenty steps on normal gradients in float64, with the tolerance that `check` itself uses."""
    subject, numbers = Subject(entry.subject), np.random.default_rng(0).normal(size=(21, 12))
    spec = chosen(subject, entry.spec or entry.subject.__name__, None)
    usual = spec.values(subject, {"lr": 0.01, "momentum": 0.9})
    hyper = {name: usual[name] for name in spec.drawn(subject)}
    trial = Trial("float64", hyper, (Tensor((3, 4)),), numbers[0], numbers[1:], 20)
    with np.errstate(all="ignore"):
        try:
            return follows(subject, spec, trial, traced(subject, trial)).mismatch() is not None
        except SubjectError:
            return True
