"""The laws of majorization-minimization and the SVMs."""
