"""Support vector classifiers with an unregularised intercept and a true duality gap."""

from majorant.svm.estimators import HingeSVC, TruncatedSVC
from majorant.svm.streaming import StreamingSVC
from majorant.svm.truncation import Stage

__all__ = ["HingeSVC", "Stage", "StreamingSVC", "TruncatedSVC"]
