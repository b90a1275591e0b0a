"""Runs the experiments that a spec describes."""
