"""Faults in the MM loop and the SVMs."""

from faults import Fault

# fmt: off
FAULTS = [
    Fault("mm.descent", "surrogate never rebuilt", "mm.py",
          "majorize(point)) is", "majorize(start)) is"),
    Fault("mm.descent", "outliers cut at the wrong margin", "svm/loss.py",
          "(residuals > self._cap)", "(residuals > 1.5 * self._cap)"),
    Fault("svm.stage", "convergence claimed early", "svm/problem.py",
          "/ max(ceiling, -floor)", "/ max(ceiling, -floor) / 1e6"),
    Fault("svm.stage", "sample weights ignored", "svm/targets.py",
          "sample_weights(sample_weight, len(y))", "sample_weights(None, len(y))"),
    Fault("svm.stage", "CCCP solves the MM surrogate", "svm/loss.py",
          "-dropped if self.cccp else", "0 * dropped if self.cccp else"),
    Fault("svm.stage", "large problems cut short", "svm/solver.py",
          "and steps < max_steps and", "and steps < (3 if len(y) > 255 else max_steps) and"),
    Fault("svm.descent", "no stage after the first", "svm/truncation.py",
          "following = self._solve_if_new(outliers, stage)", "following = None"),
    Fault("svm.descent", "last iterate returned, not the best", "svm/solver.py",
          "(point)) < self._ceiling:", "(point)) < np.inf:"),
]
# fmt: on
