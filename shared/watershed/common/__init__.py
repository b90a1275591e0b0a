"""General-purpose utilities that the other Watershed packages share."""
