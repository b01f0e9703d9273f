"""The laws of the optimizers, and the runs that they are about."""
