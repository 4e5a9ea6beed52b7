"""What the private estimators' docstrings share."""

from inspect import cleandoc
from string import Template
from typing import TypeVar

_PIECES = {
    "cost": """
epsilon : float, default=None
    The ε of differential privacy, which is 1 unless it or `rho` is given. It is not
    a share of bad rows, as it is in the robust estimators.
delta : float in [0, 1), default=1e-6
    The δ of differential privacy. With 0, the fit is pure ε-DP.
rho : float, default=None
    The ρ of zCDP, in place of `epsilon`. Giving both is an error.""",
    "contamination": """
contamination : float in [0, 0.5), default=0.0
    An upper bound on the share of poisoned rows. Above zero, a private filter drops
    groups that stand apart, inside the same budget. If `fit` is given `sources`,
    whole sources are judged instead: this share of them, or at least a quarter.""",
    "units": """
center, scale : "auto", float or array-like of shape (n_features,), default="auto"
    A public guess at the columns' middle and standard deviation. A poor guess costs
    accuracy and never privacy, but one computed from X breaks the guarantee.""",
    "budget_and_seed": """
budget : PrivacyBudget, default=None
    A budget to charge for each fit.
random_state : int, RandomState instance or None, default=None
    None draws noise from OpenDP. A seed makes it repeatable, and so removable by
    whoever knows the seed, and raises a PrivacyWarning.""",
    "running": """
$budget_and_seed
verbose : int, default=0
    Whether to print each release. scikit-learn's callbacks are told of them too.""",
    "record": """
privacy_spent_ : PrivacySpent
    `epsilon`, `delta`, `rho`, the `unit` protected, and the `releases` by name.
weights_ : ndarray of shape (n_samples,) or None
    Each clipped row's share of a mean, which is 1/n. With `groups`, it has an entry
    for each person. With `sources` it is None: see `source_weights_`.
source_weights_ : dict or None
    With `sources`, each one's share of full weight: 1 if trusted, and 0 if not.
$features_in""",
    "features_in": """
n_features_in_ : int
    The number of columns seen in `fit`.
feature_names_in_ : ndarray of shape (n_features,)
    Their names, if X had string column names.""",
    "reference": """
References
----------
Kamath, Liu and Zhang, "Improved Rates for Differentially Private Stochastic Convex
Optimization with Heavy-Tailed Data".""",
    "model_parameters": """
alpha : float, default=0.0
    Adds ``alpha / 2 * ‖coef_‖²`` to the mean loss.
radius : float, default=None
    If given, ``‖coef_‖`` is at most this.
$contamination
clip_radius : "auto", "theory" or float, default="auto"
    The longest that a row's gradient may be, once the columns have been scaled and
    decorrelated. A regressor's is in the target's scales. With
    ``precondition=False``, "theory" gives the paper's algorithm.
clip : {"l2", "coordinate"}, default="l2"
    Whether to shorten each gradient, or to cut each entry as the paper does.
moment : float, default=2
    The order of the moment that ``clip_radius="theory"`` assumes bounded.
$units
bounds : pair of floats or of array-likes of shape (n_features,), or dict, default=None
    Public lower and upper limits of the columns, or a dict from some columns' names
    to their own pairs. Those then cost nothing to centre and scale, and nor do
    booleans and levels. Give none for a column whose limits are far looser than its
    usual values. Entries outside the limits cost accuracy, and never privacy.
levels : dict, default=None
    From a column's name to its public levels, or to None if its objects are
    numbers. Any other level is pooled. A categorical or an enum declares its own.
    Other text has its levels selected privately, for 4% to 29% of the cost.
nan_policy : {"raise", "omit"}, default="raise"
    With "omit", a missing entry counts as its column's `location_`, and every
    column gets a coefficient for being missing. Which entries are missing is
    private too. X must then be a NumPy array or a data frame.
max_iter : "auto" or int, default="auto"
    The most steps. Descent ends sooner when noise hides what is left of the
    gradient, except with a given `learning_rate`.
learning_rate : "auto" or float, default="auto"
    A constant rate, in the units of `clip_radius`, where about 1 is right. "auto"
    adapts it from the released gradients.
precondition : bool, default=True
    Whether to decorrelate the columns, where there are rows enough to.
fit_intercept : bool, default=True
    Without an intercept, nothing is centred, and `center` is ignored.
inference : bool, default=False
    Whether to spend over half of the cost on the intervals that `summary` gives.
$running""",
    "model_attributes": """
coef_names_ : ndarray of shape (n_terms,)
    Their names, such as "age", "town=Bath", "town (other)" and "age (missing)". For
    numbers with no gaps, there is one term for each column.
location_, scale_ : ndarray of shape (n_terms,)
    The terms' centres and scales, as given or estimated. A term in which no
    variation showed above the noise has a scale and a coefficient of zero.
quality_, quality_noise_ : float
    A released estimate of the share of the best constant's loss that the model
    saves on these rows, and its standard error from noise and clipping. It is R²
    for the squared error, and McFadden's R² for the log loss. `fit` warns if noise
    could explain all that is saved.
clip_radius_ : float
    The radius of the last step.
n_iter_ : int
    The steps taken.
$record""",
    "sources_and_groups": """
sources : array-like of shape (n_samples,), default=None
    The site that each row came from, which must be public. Sites whose released
    gradients stand apart from the others' lose their weight.
groups : array-like of shape (n_samples,), default=None
    The person that each row belongs to. The guarantee then covers all of a
    person's rows, however many, and each person's mean loss counts alike. The
    set of people is public.""",
}

Documented = TypeVar("Documented")


def documented(target: Documented) -> Documented:
    """Put the pieces in place of their names, such as $cost, in a docstring."""
    pieces = {name: piece.lstrip() for name, piece in _PIECES.items()}
    text = cleandoc(target.__doc__ or "")
    while "$" in text:  # a piece may name others
        text = Template(text).substitute(pieces)
    target.__doc__ = text
    return target
