"""The default sizes of an audit, where the command's help can read them without loading NumPy."""

STEPS, RUNS, BATCH = 10_000, 5, 8
FEATURES, MATRIX_FEATURES = 512, 64
