"""Faults in the streaming SVM."""

from faults import Fault

# fmt: off
FAULTS = [
    Fault("svm.streaming", "outliers judged by the iterate", "svm/stochastic.py",
          "(scores[k] + behind)", "scores[k]"),
]
# fmt: on
