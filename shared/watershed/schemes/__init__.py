"""Watermarking schemes. `Scheme` is the interface, and each other module is one scheme."""
