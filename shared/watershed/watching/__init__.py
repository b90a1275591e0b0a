"""Runs audits on a schedule, and reports verdict changes."""
