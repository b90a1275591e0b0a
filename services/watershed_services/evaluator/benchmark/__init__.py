"""Evaluates a benchmark run."""
