"""Checks that a rewrite must pass before it can be published."""
