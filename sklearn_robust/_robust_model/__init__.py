"""Robust linear models, by trimming their gradients. Start at `_algorithm`."""
