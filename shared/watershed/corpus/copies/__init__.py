"""Finds the copies of edited text in the rest of a release, and gives them the same edits."""
