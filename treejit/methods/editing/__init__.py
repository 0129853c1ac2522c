"""Changing a fitted tree: forcing splits, growing again, and rounding thresholds."""
