"""Faults in the streaming SVM."""

from faults import Fault

# fmt: off
FAULTS = [
    Fault("svm.streaming", "outliers judged by the iterate", "svm/stochastic.py",
          "(average_products[k] + average_b)", "(products[k] + b)"),
]
# fmt: on
