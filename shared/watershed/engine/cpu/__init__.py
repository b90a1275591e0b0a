"""Compiled kernels for inference on a CPU."""
