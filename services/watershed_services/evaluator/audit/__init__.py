"""Evaluates an owner's audit."""
