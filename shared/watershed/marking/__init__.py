"""Marks an owner's corpus: finds its passages, drafts and reviews rewrites, and publishes the release."""
