"""Finds sites: short spans of prose that have two interchangeable variants."""
