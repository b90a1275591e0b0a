"""Canaries: invented entities whose attributes the coins draw, and the documents and questions about them."""
