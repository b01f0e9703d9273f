"""Runs jobs in other processes, here or on a Dask cluster."""

PACKAGES = ("majorant", "majorant_strategies", "majorant_verify")

TIMEOUT = 300.0
"""Seconds for one call of the code under test, which may have kernels to compile."""
