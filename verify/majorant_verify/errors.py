class InputError(ValueError):
    """A wrong call or a bad file. The command prints the message and exits with status 2."""
