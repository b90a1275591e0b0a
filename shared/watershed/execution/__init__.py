"""Runs the tasks that a planner requests."""
