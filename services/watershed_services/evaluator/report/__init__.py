"""Renders reports, plots and tables."""
