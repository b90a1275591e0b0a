"""Manages keys, and embeds and detects watermarks."""
