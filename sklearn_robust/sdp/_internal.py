"""What the other packages use of this one, beyond its public names."""

from ._backends import MAX_DENSE_SIDE, Backend, GramBackend, Spectrum, make_backend
from ._engine import Engine, Subspace
from ._game import Game, density_factor, dual_response, dual_scores, play, second_moment
from ._krylov import BLOCK_WIDTH, new_directions, top_eigenpairs
from ._simplex import as_masses, best_response, highest_kept, trimmed_mean
from ._solve import read_only

__all__ = [
    "BLOCK_WIDTH",
    "MAX_DENSE_SIDE",
    "Backend",
    "Engine",
    "Game",
    "GramBackend",
    "Spectrum",
    "Subspace",
    "as_masses",
    "best_response",
    "density_factor",
    "dual_response",
    "dual_scores",
    "highest_kept",
    "make_backend",
    "new_directions",
    "play",
    "read_only",
    "second_moment",
    "top_eigenpairs",
    "trimmed_mean",
]
