"""Stochastic convex optimization: losses, gradients and descent."""
