"""Computes the owners' royalty shares from their scores."""

from watershed.jit import Floats


def compute_royalty_shares(totals: Floats, detected: Floats) -> Floats:
    """Return shares [..., owners] proportional to `totals`, among the owners where `detected` [owners] is 1.

    Negative totals are clamped to 0. Raw scores would produce negative shares, or assign a share to a
    non-member because of noise.
    """
    weights = totals.clip(0) * detected
    shares: Floats = weights / weights.sum(axis=-1, keepdims=True).clip(1e-300)
    return shares
