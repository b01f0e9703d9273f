"""The data files and model files of `majorant-svm`."""
