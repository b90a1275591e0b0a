"""A benchmark spec. docs/spec.md describes every field."""

from watershed.benchmark.spec.cell import Cell
from watershed.benchmark.spec.grid import Spec

__all__ = ["Cell", "Spec"]
