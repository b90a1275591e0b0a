"""The review file, in which an editor rejects sites or rewrites before their coins are flipped."""
