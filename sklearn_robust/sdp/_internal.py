"""What the other packages use of this one, beyond its public names."""

from ._backends import MAX_DENSE_SIDE, Backend, GramBackend, Spectrum, make_backend
from ._engine import Engine, Subspace
from ._game import (
    Game,
    density_factor,
    dual_response,
    dual_scores,
    second_moment,
    solve_game,
)
from ._krylov import BLOCK_WIDTH, new_directions, top_eigenpairs
from ._simplex import as_masses, best_response, order_statistic, trimmed_mean
from ._solve import read_only
