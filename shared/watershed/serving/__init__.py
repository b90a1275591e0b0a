"""The HTTP service that marks one article for each request. It needs the extra `marker`."""
