"""P-values and verdicts. docs/statistics.md has the derivations."""
