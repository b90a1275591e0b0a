"""`make calibration`: measures false-positive rates on non-member models. Tests run a reduced version."""
