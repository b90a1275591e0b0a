"""Benchmarks that produce the figures in docs/. Each command writes its results under runs/."""
