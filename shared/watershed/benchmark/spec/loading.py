"""Reads a spec from a YAML file."""

from pathlib import Path

from watershed.benchmark.spec.grid import Spec
from watershed.common.yaml_loader import read_yaml


def read_spec(path: Path, seed: int | None = None) -> Spec:
    """Read and validate the spec at `path`. A `seed` replaces the spec's seed and the grid's seed axis."""

    def parse_spec(raw_fields: object) -> Spec:
        if isinstance(raw_fields, dict) and seed is not None:
            raw_fields["seed"] = seed
            if isinstance(raw_fields.get("grid"), dict):
                raw_fields["grid"].pop("seed", None)
        return Spec.parse(raw_fields)

    return read_yaml(path, parse_spec)
