"""The second implementation: short, slow, straight from the definitions, and apart from `majorant`.

The oracles compute on `Rounded` values, so one piece of code gives the 50-digit reference and the
bound on what rounding may do to it.
"""
