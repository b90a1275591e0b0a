"""Runs a spec in the test's process, without creating an MLflow database."""

from unittest import mock

import watershed


def run_untracked(spec_path, output_directory, **options):
    """Return `watershed.run` for `spec_path`, `output_directory` and `options`, with tracking disabled.

    The migrations of a new MLflow database take a third of a tiny run's time.
    """
    with mock.patch("watershed.commands.run.track_run"):
        return watershed.run(spec_path, output_directory, quiet=True, **options)
