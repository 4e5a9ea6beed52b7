"""What share of the cost that is left each release of a mean or a table may take.

The last release gets all the rest. `doc/private_mean.md` has the same table.
"""

# Whatever need only be rough: counts, mean squares, and the filter's radii.
MINOR = 0.03
# Both ends of every column, what lies beyond them, and the radius of the rows.
ENDS, TAILS, RADIUS = 0.25, 0.2, 0.06
# All that clipping took, if there are bounds to measure it by.
BOUNDED = 0.15
# A table's fine histograms, without quartiles and with them.
HISTOGRAMS = 0.1, 0.45
