"""The `watershed` command line: argument parsing and output formatting."""
