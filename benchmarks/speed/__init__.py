"""`make bench`: times Watershed and its peers from text to result, on the same inputs and in one run."""
