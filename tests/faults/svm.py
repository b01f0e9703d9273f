"""Faults in the MM loop and the SVMs."""

from faults import Fault

# fmt: off
FAULTS = [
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
]
# fmt: on
