"""One module for each subcommand of `majorant`."""
