"""The ordinary weighted fit of a linear model, with a ridge penalty for each column:

    min over β of  Σ wᵢ ℓ(yᵢ, βᵀxᵢ) + ½ Σ αⱼβⱼ²

The features are whitened by Σ wᵢ xᵢxᵢᵀ + diag(α). Least squares then takes one Newton
step, and other losses take few of L-BFGS. A *rough* fit stops at looser tolerances.

scikit-learn's solvers need scaled columns, which would change the penalty, and copy X.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import sqrt

import numpy as np
from scipy.linalg import svd
from scipy.optimize import brentq, minimize

from .._rows import Block, Rows
from .._typing import Array
from .._whitening import as_correlations, principal_root, principal_whitener
from ._design import Basis, Design
from ._losses import HUBER_THRESHOLD, Frame, Huber, KnownLoss, SquaredError

# Up to here a Gram matrix costs less than the iterations that it saves.
MAX_WHITENED_WIDTH = 512
# Up to here it is formed anyway if the steps run out. Factoring it takes ten seconds.
MAX_RETRY_WIDTH = 4096
# Directions with less than this share of the top variance are collinear, to rounding.
COLLINEAR = 1e-13
# Steps that ran out were enough if their second half gained less than this.
STALLED = 1e-4
# L-BFGS stops at this progress, in units where the loss starts near 1, or this step.
PROGRESS_TOL, MAX_STEPS = 1e-11, 500
# Huber's scale has settled when it changes by under this share, or after these refits.
SCALE_RTOL, MAX_RESCALES = 1e-4, 30
# The same for a rough fit, whose risk need only be right to a fraction of a percent.
ROUGH_TOL, ROUGH_SCALE_RTOL = 1e-5, 0.05
# L-BFGS stalls at a kink, so kinks are rounded off, ever more tightly unless rough.
SMOOTHING_WIDTHS = (0.1, 0.01, 0.001)


@dataclass(frozen=True)
class Problem:
    """Centred and scaled rows, their targets, and what to minimise.

    A model holds coefficients on (1, x), in the units of the `frame`. `alphas` holds
    the ridge penalty on each.
    """

    rows: Rows
    y: Array
    loss: KnownLoss
    frame: Frame
    intercept: bool
    alphas: Array

    def raw(self, model: Array) -> Array:
        """Every row's raw predictions."""
        return self.frame.start + self.change(model)

    def change(self, move: Array) -> Array:
        """What a change in the model adds to them."""
        return self.frame.reach * Design(self.rows, Basis(self.intercept)).predict(move)

    def gradient(self, slopes: Array) -> Array:
        """The sum of the rows' gradients in the model, given their weighted slopes."""
        return self.rows.sum_blocks(Basis(self.intercept).combine, slopes)

    def take(self, index: Array) -> "Problem":
        """The problem on some rows."""
        return replace(self, rows=self.rows.take(index), y=self.y[index])

    def gathered(self) -> "Problem":
        """The same problem, quicker to read again if it is small."""
        return replace(self, rows=self.rows.gathered())


@dataclass(frozen=True)
class Fit:
    """A model, the loss with any scale that was fitted, and a whitening `basis`.

    Its features are those of the problem's rows once divided by `spreads`.
    `gain` is what the second half of the steps gained if they ran out, or else None.
    """

    model: Array
    loss: KnownLoss
    spreads: Array
    basis: Basis
    gain: float | None = None

    @cached_property
    def units(self) -> Array:
        """What each of the model's features is divided by, with the intercept's."""
        return np.append(np.ones(int(self.basis.intercept)), self.spreads)

    def whiten(self, gradient: Array) -> Array:
        """A gradient in the model, as one in the whitened features."""
        return self.basis.whiten(gradient / self.units)

    def unwhiten(self, move: Array) -> Array:
        """Coefficients on the whitened features, as a change in the model."""
        return self.basis.unwhiten(move) / self.units

    @property
    def converged(self) -> bool:
        return self.gain is None or self.gain < STALLED


def solve(
    problem: Problem, weights: Array, start: Fit | None = None, *, rough: bool = True
) -> Fit:
    """Minimise the weighted mean loss plus the penalty."""
    if not weights.all():
        problem, weights = problem.take(np.flatnonzero(weights)), weights[weights > 0]
    problem = problem.gathered()
    weights = weights / weights.sum()
    zero = np.zeros((problem.loss.n_outputs, len(problem.alphas)))
    wide = problem.rows.d > MAX_WHITENED_WIDTH
    scaling = _scaled_basis if wide else partial(_whitened_basis, exact=not rough)
    spreads, basis, unique = scaling(problem, weights)
    fit = Fit(zero, problem.loss, spreads, basis)
    # Along a line that these rows leave free, other rows' coefficients would stay.
    if start is not None and unique:
        fit = replace(fit, model=start.model, loss=start.loss)
    fit = _fitted(problem, weights, fit, rough)
    if rough or fit.gain is None or not wide or problem.rows.d > MAX_RETRY_WIDTH:
        return fit
    # The steps ran out on scaled columns, so whitening is worth its cost after all.
    fit = Fit(zero, problem.loss, *_whitened_basis(problem, weights, exact=True)[:2])
    return _fitted(problem, weights, fit, rough)


def _fitted(problem: Problem, weights: Array, fit: Fit, rough: bool) -> Fit:
    """Minimise, refitting for Huber's scale or for ever less smoothing of a kink."""
    if isinstance(fit.loss, Huber):
        return _with_huber_scale(problem, weights, fit, rough)
    for width in SMOOTHING_WIDTHS[:1] if rough else SMOOTHING_WIDTHS:
        loss = problem.loss.smoothed(width * problem.frame.reach)
        fit = _minimise(problem, weights, replace(fit, loss=loss), rough)
        if loss is problem.loss:
            break
    return fit


def _with_huber_scale(problem: Problem, weights: Array, fit: Fit, rough: bool) -> Fit:
    """Fit the model and the scale in turns."""
    for _ in range(MAX_RESCALES):
        fit = _minimise(problem, weights, fit, rough)
        if fit.gain is not None:
            break
        assert isinstance(fit.loss, Huber)
        residuals = problem.raw(fit.model)[0] - problem.y
        last = fit.loss.scale
        scale = _huber_scale(residuals, weights, problem.frame.slope)
        fit = replace(fit, loss=Huber(scale))
        if abs(scale / last - 1) < (ROUGH_SCALE_RTOL if rough else SCALE_RTOL):
            break
    return fit


def _scaled_basis(problem: Problem, weights: Array) -> tuple[Array, Basis, bool]:
    """Column scales alone, and whether the minimum is sure to be unique."""
    squares = problem.rows.sum_blocks(lambda Y, w: w @ (Y * Y), weights)
    alphas = problem.alphas[problem.intercept :]
    spreads = np.sqrt(squares + alphas)
    spreads[spreads == 0] = 1
    return spreads, Basis(problem.intercept), bool(alphas.all())


def _whitened_basis(
    problem: Problem, weights: Array, exact: bool
) -> tuple[Array, Basis, bool]:
    """The same with a whitener too, for the rows' moments plus the penalty."""
    rows, intercept = problem.rows, problem.intercept
    mean, gram = rows.moments(weights)
    if intercept:
        gram = np.block([[1, mean], [mean[:, None], gram]])
    correlations, spreads = as_correlations(gram + np.diag(problem.alphas))
    values, vectors = np.linalg.eigh(correlations)
    least = COLLINEAR * (values[-1] or 1)
    if exact and values[0] < sqrt(least):
        # Squaring lost half the digits of the thin directions, so measure them again.
        rough = principal_whitener(np.maximum(values, least), vectors)
        factor = principal_root(_moment(problem, weights, rough / spreads))
        factor = factor @ np.linalg.inv(rough).T
        try:
            _, sizes, axes = np.linalg.svd(factor)
        except np.linalg.LinAlgError:  # the quick driver can fail on many equal values
            _, sizes, axes = svd(factor, lapack_driver="gesvd")
        # Whitening twice keeps twice the digits, which is as many as QR does.
        values, vectors, least = sizes**2, axes.T, (COLLINEAR * sizes[0]) ** 2
    # Unit scale in a collinear direction leaves the model there as it is.
    whitener = principal_whitener(np.where(values > least, values, 1), vectors)
    basis = Basis(intercept, whitener if exact else vectors @ whitener)
    return spreads[intercept:], basis, bool(values.min() > least)


def _moment(problem: Problem, weights: Array, whitener: Array) -> Array:
    """Of the whitened features, plus the penalty."""
    basis = Basis(problem.intercept, whitener)

    def of_block(Y: Block, roots: Array) -> Array:
        Z = basis.gradients(Y, roots[None])
        return Z.T @ Z

    penalty = whitener * problem.alphas @ whitener.T
    return problem.rows.sum_blocks(of_block, np.sqrt(weights)) + penalty


def _minimise(problem: Problem, weights: Array, fit: Fit, rough: bool) -> Fit:
    """One run for a fixed loss, over the whitened `move` from the fit's model."""
    frame, loss, plain = problem.frame, fit.loss, Basis(problem.intercept)

    def model_at(move: Array) -> Array:
        return fit.model + fit.unwhiten(move.reshape(fit.model.shape))

    def of_block(model: Array, Y: Block, y: Array, weights: Array) -> Array:
        """Its gradient and then its loss, from one reading."""
        coefficients, intercepts = plain.coefficients(frame.reach * model)
        raw = np.ascontiguousarray((Y @ coefficients.T).T)
        raw += frame.start + intercepts[:, None]
        gradient = plain.combine(Y, loss.slopes(y, raw) * (weights / frame.slope))
        return np.append(gradient, weights @ loss.values(y, raw, frame))

    @np.errstate(over="ignore", invalid="ignore")  # a trial step may go too far
    def objective(move: Array) -> tuple[float, Array]:
        model = model_at(move)
        sums = problem.rows.sum_blocks(partial(of_block, model), problem.y, weights)
        penalty_gradient = problem.alphas * model
        gradient = fit.whiten(sums[:-1].reshape(model.shape) + penalty_gradient)
        return sums[-1] + np.vdot(penalty_gradient, model) / 2, gradient.ravel()

    move = np.zeros(fit.model.size)
    if isinstance(loss, SquaredError) and fit.basis.whitener is not None:
        # The Hessian is the identity here. A second step removes the first's rounding.
        for _ in range(1 if rough else 2):
            move -= objective(move)[1]
        return replace(fit, model=model_at(move))

    values: list[float] = []
    found = minimize(
        objective,
        move,
        jac=True,
        method="L-BFGS-B",
        tol=ROUGH_TOL if rough else PROGRESS_TOL,
        options={"maxiter": MAX_STEPS},
        callback=lambda intermediate_result: values.append(intermediate_result.fun),
    )
    gain = values[MAX_STEPS // 2] - found.fun if len(values) >= MAX_STEPS else None
    return replace(fit, model=model_at(found.x), gain=gain)


def _huber_scale(residuals: Array, weights: Array, unit: float) -> float:
    """The scale at which the clipped residuals have unit variance."""

    def excess(log_scale: float) -> float:
        sizes = (np.abs(residuals) / unit / np.exp(log_scale)).clip(0, HUBER_THRESHOLD)
        return float(weights @ sizes**2 - 1)

    # With most residuals zero there is none, and a tiny one gives the median's fit.
    low, high = np.log(SCALE_RTOL**2), np.log(np.abs(residuals).max() / unit + 1)
    return unit * float(np.exp(brentq(excess, low, high) if excess(low) > 0 else low))
