"""How far out a row lies, for scoring new rows and for flagging outliers.

A row is an outlier if its *outlyingness* is over 1, as when any of several robust
z-scores passes its limit:

    max over k of  (dₖ(x) − median dₖ) / (MAD dₖ · limitₖ)  >  1

The dₖ are its norm, its positions along the directions in which the robust mean found
outliers, and its distances in `_ellipsoid` and `_neighbors`. Start at `_profile`.
`_subgroups` is a separate search.
"""

from ._ellipsoid import Ellipsoid, distance_parts
from ._profile import Profile
from ._subgroups import subgroups

__all__ = ["Ellipsoid", "Profile", "distance_parts", "subgroups"]
