"""The subcommands of `majorant-svm`."""
