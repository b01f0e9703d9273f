"""Every law fails when a fault is planted in a copy of the library's source."""

import re
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

import majorant as mj
from command import majorant, results
from majorant_verify import casefile
from majorant_verify.judge import judge
from majorant_verify.law import all_laws


class Fault(NamedTuple):
    law: str
    name: str
    file: str
    old: str
    new: str


# fmt: off
FAULTS = [
    Fault("step.reference", "bias correction a step off", "optim/recipe.py",
          "momentum.correction(step)", "momentum.correction(step + 1)"),
    Fault("step.reference", "eps inside the root", "optim/rule.py",
          "c.root_scale * math.sqrt(square) + c.floor",
          "math.sqrt(c.root_scale**2 * square + c.floor)"),
    Fault("step.reference", "running maximum not kept", "optim/kernels.py",
          "heights[i] = height", "pass"),
    Fault("step.reference", "strided parameter not written back", "optim/tensors.py",
          "np.copyto(tensor.param, tensor.flat_param)", "pass"),
    Fault("step.reference", "element lost at the edge of a large tensor", "optim/kernels.py",
          "for i in range(len(params)):", "for i in range(len(params) - (len(params) > 5000)):"),
    Fault("step.reference", "step counter stalls at 2,048", "optim/diagonal.py",
          "self._recipe.coefficients(step,", "self._recipe.coefficients(min(step, 2048),"),
    Fault("step.reference", "float32 coefficients in a float64 step", "optim/diagonal.py",
          "0, *coefficients)", "0, *np.float32(coefficients))"),
    Fault("step.reference", "first gradient's address kept", "optim/tensors.py",
          "= kernels.address(grad)", "= addresses[row] or kernels.address(grad)"),
    Fault("step.reference", "Λ_T from the first thread only", "_team.py",
          "max(largest, out[0])", "(largest if seat else out[0])"),
    Fault("variation.value", "increment lost between blocks", "monotone.py",
          "steps.stop + 1]", "steps.stop]"),
    Fault("variation.value", "falls not clipped", "monotone.py",
          "np.maximum(largest(increments), 0)", "largest(increments)"),
    Fault("variation.value", "stream forgets the last bias correction", "optim/recipe.py",
          "squares.correction(step - 1)", "squares.correction(step)"),
    Fault("variation.trace", "first term counted twice", "monotone.py",
          "= largest(sequences[rows, 0])", "= 2 * largest(sequences[rows, 0])"),
    Fault("variation.trace", "too small, which only the equality shows", "monotone.py",
          "return total.reshape(batch)[()]", "return 0.999 * total.reshape(batch)[()]"),
    Fault("envelope.dominates", "entries clipped in place of eigenvalues", "monotone.py",
          "current += _positive_part(", "current += (lambda change: np.maximum(change, 0))("),
    Fault("envelope.dominates", "small eigenvalues dropped", "monotone.py",
          "np.maximum(_finite(values), 0)",
          "(values * (values > 1e-10 * abs(values).max(-1, keepdims=True)))"),
    Fault("envelope.dominates", "at most five eigenpairs", "monotone.py",
          "np.maximum(_finite(values), 0)",
          "(values.clip(0) * (np.arange(values.shape[-1])[::-1] < 5))"),
    Fault("envelope.dominates", "wrong at random", "monotone.py",
          "result[rows, t] = current",
          "result[rows, t] = current * (np.random.default_rng().random() > 0.02)"),
    Fault("envelope.trace-minimal", "dominates, but is too large", "monotone.py",
          "np.maximum(_finite(values), 0)", "np.maximum(values, -0.001 * values)"),
    Fault("regret.identity", "step too short", "optim/rule.py",
          "- c.rate * scaled", "- 0.999 * c.rate * scaled"),
    Fault("regret.variation", "only the first step adds to Λ_T", "optim/diagonal.py",
          "self._variation += rise", "self._variation += rise * (self._steps == 1)"),
    Fault("last.implicit", "rates do not decay", "schedules.py",
          "w[:-1] * (tails[1:] / tails[0])", "w[:-1]"),
    Fault("last.implicit", "smallest eigenvalue in Λ_T", "monotone.py",
          "spectra.max(axis=-1)", "spectra.min(axis=-1)"),
    Fault("mm.descent", "surrogate never rebuilt", "mm.py",
          "majorize(point)) is", "majorize(start)) is"),
    Fault("mm.descent", "outliers cut at the wrong margin", "svm/truncation.py",
          "point.residuals > self._cap", "point.residuals > 1.5 * self._cap"),
    Fault("svm.stage", "convergence claimed early", "svm/solver.py",
          "(ceiling - floor) / ceiling", "(ceiling - floor) / ceiling / 1e6"),
    Fault("svm.stage", "sample weights ignored", "svm/estimators.py",
          "cost * _sample_weights(weights, len(y))", "cost * _sample_weights(None, len(y))"),
    Fault("svm.stage", "CCCP solves the MM surrogate", "svm/truncation.py",
          "-dropped if self._cccp else", "0 * dropped if self._cccp else"),
    Fault("svm.stage", "large problems cut short", "svm/solver.py",
          "and steps < max_steps and", "and steps < (3 if len(y) > 255 else max_steps) and"),
    Fault("svm.descent", "no stage after the first", "svm/truncation.py",
          "if _digest(outliers) not in self._seen:", "if False:"),
    Fault("svm.descent", "last iterate returned, not the best", "svm/solver.py",
          "(point)) < self._ceiling:", "(point)) < np.inf:"),
    Fault("false.trace-without-monotone", "Λ_T sees only the last term", "monotone.py",
          "return total.reshape(batch)[()]", "return largest(sequences[:, -1]).reshape(batch)"),
]
# fmt: on


def test_every_law_has_a_fault():
    assert {fault.law for fault in FAULTS} == set(all_laws())


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: f"{fault.law}: {fault.name}")
def test_law_catches_fault(fault, tmp_path):
    library = shutil.copytree(Path(mj.__file__).parent, tmp_path / "faulty" / "majorant")
    source = (library / fault.file).read_text(encoding="utf-8")
    assert source.count(fault.old) == 1
    (library / fault.file).write_text(source.replace(fault.old, fault.new), encoding="utf-8")

    arguments = ("--law", fault.law, "--seed", 0, "--out", tmp_path)
    run = majorant("verify", *arguments, cwd=tmp_path, PYTHONPATH=library.parent)

    result, law = results(tmp_path)[fault.law], all_laws()[fault.law]
    assert run.returncode == 1
    if law.false:
        assert (result["verdict"], result["counterexample"]) == ("undecided", None)
        return
    assert result["verdict"] == "violated"
    # The result must be found wrong: a fault that merely crashes would show nothing.
    assert re.search("the code is wrong|is not finite|AscentError", run.stdout)
    _, case = casefile.load(tmp_path / result["counterexample"])
    assert judge(law, case).status == "holds"
