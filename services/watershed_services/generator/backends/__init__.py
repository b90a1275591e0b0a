"""Model backends: in-process inference, and clients for model servers."""
