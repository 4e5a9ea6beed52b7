"""How far could poison move an estimate? Search for the attack that hurts it most."""

from ._search import WorstCase, worst_case

__all__ = ["WorstCase", "worst_case"]
