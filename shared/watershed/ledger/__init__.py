"""An owner's private record of passages, coins, seals and audits."""
