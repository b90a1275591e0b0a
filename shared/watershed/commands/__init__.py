"""Implements the commands as Python functions, which `watershed.cli` exposes on the command line."""
