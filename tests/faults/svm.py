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
    Fault("svm.loss false.local-minimum-with-ties", "loss cut too high", "svm/loss.py",
          "np.clip(residuals, 0, self._cap)", "np.clip(residuals, 0, 1.01 * self._cap)"),
    Fault("mm.majorizes svm.tighter", "an outlier costs 1 whatever δ is", "svm/loss.py",
          "self._cap * float(dropped.sum())", "float(dropped.sum())"),
    Fault("svm.sparsity", "outliers keep a little of their cost", "svm/loss.py",
          "self.costs - dropped,", "self.costs - (1 - 1e-9) * dropped,"),
    Fault("svm.finite", "the intercept nearest zero, not the last", "svm/solver.py",
          "preferred_intercept + offset", "offset"),
    Fault("svm.local-minimum", "ties are missed where the surrogate is flat", "svm/truncation.py",
          "return float(excess / abs(found.value)) - _SMALLEST_GAP", "return 1.0"),
    Fault("svm.ties", "tied rows never moved", "svm/truncation.py",
          "moved[rows] = ~moved[rows]", "pass"),
    Fault("svm.global", "objective_ lacks the regulariser", "svm/estimators.py",
          "float(self.history_[-1])", "self.history_[-1] - runs[0].point.solution.regulariser"),
    Fault("svm.invariance", "classes balanced without the sample weights", "svm/targets.py",
          "(class_weight, classes, totals)", "(class_weight, classes, np.bincount(codes))"),
]
# fmt: on
