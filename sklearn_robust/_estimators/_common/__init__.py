"""What estimators of more than one family share."""

from ._bounds import check_bounds, given_limits
from ._centering import Centerer
from ._fitting import Reporting, all_or_nothing
from ._imputing import ImputingMixin
from ._linear import LOSS_CONSTRAINTS, LinearClassifier, LinearModel, LinearRegressor
from ._nan_policy import NAN_CONSTRAINTS, NanPolicyMixin, named_columns
from ._storage import Versioned, publish
from ._summary import LEVEL, Summary, spanning
