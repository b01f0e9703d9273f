"""What a check is, and what it makes of one trial."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from majorant_verify.arithmetic import Arithmetic
from majorant_verify.checking.claims import Claim, Mismatch
from majorant_verify.checking.draws import Draws
from majorant_verify.checking.runs import SubjectError
from majorant_verify.checking.setting import Setting
from majorant_verify.checking.trial import KINDS, Trial
from majorant_verify.law import NotApplicable
from majorant_verify.results import Failure
from majorant_verify.rules.hyperparameters import USUAL

Claims = Iterable[Claim]


@dataclass(frozen=True)
class Attempt:
    trial: Trial
    """The one that ran, which lacks any kind of input that the subject refused."""
    mismatch: Mismatch | None = None
    telling: bool = False
    blind: bool = False
    not_applicable: str = ""


@dataclass(frozen=True)
class Check:
    id: str
    statement: str
    claims: Callable[[Setting, Trial, Arithmetic], Claims]
    draw: Callable[[Setting, Draws, int], Trial]
    """Takes the number of the trial, by which it may sweep sizes or lengths."""
    count: Callable[[Setting], int]
    """How many trials there are in each dtype. Raises `NotApplicable` if there are none."""
    asked: Callable[[Setting], object] = lambda _: True
    """Whether the call includes this check at all."""
    dtypes: Callable[[Setting], Iterable[str]] = lambda setting: setting.dtypes
    promised: Callable[[Setting], bool] = lambda _: True
    """If not, a counterexample is a finding about the method, and no failure."""
    tunable: bool = True
    """Whether the claims hold for any hyperparameters, so that shrinking may change them."""
    twin: Callable[[Trial], Trial] | None = None
    """The trial that a run is compared with."""
    disturbance: Literal["rival", "pause"] | None = None
    """What happens to the run and not to its twin."""
    of_rule: bool = False
    """Whether hyperparameters are drawn for a rule that was only recognised."""

    def trial(self, setting: Setting, seed: int, dtype: str, index: int) -> Trial:
        spec = (setting.rule if self.of_rule else None) or setting.spec
        return self.draw(setting, setting.draws(seed, self.id, index, dtype, spec), index)

    def attempt(self, setting: Setting, trial: Trial, arithmetic: Arithmetic) -> Attempt:
        telling = blind = False
        try:
            with setting.running(trial.dtype):
                for claim in self.claims(setting, trial, arithmetic):
                    if mismatch := claim.mismatch():
                        return Attempt(trial, mismatch)
                    telling |= claim.telling
                    blind |= claim.blind
        except NotApplicable as reason:
            return Attempt(trial, not_applicable=str(reason))
        except SubjectError as error:
            accepted = trial
            for kind in setting.refuses:
                accepted = KINDS[kind](accepted)
            if error.building:
                # The range of any other hyperparameter is a guess, which the subject may refuse.
                usual = {name: value for name, value in accepted.hyper.items() if name in USUAL}
                accepted = accepted.but(hyper=usual)
            if accepted.key != trial.key:
                return self.attempt(setting, accepted, arithmetic)
            return Attempt(trial, Mismatch(Failure(str(error), "library"), step=error.steps + 1))
        return Attempt(trial, telling=telling and not blind, blind=blind)
