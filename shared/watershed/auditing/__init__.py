"""Runs and verifies an owner's audit of a third-party model."""
