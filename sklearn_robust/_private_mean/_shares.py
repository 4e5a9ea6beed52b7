"""What share of a private mean's cost each release may take.

A pair is the least and the most, between which the shape and the budget choose. The
mean gets what is left. `doc/private_mean.md` has the same table.
"""

# Each group's size, or each column's number of entries.
COUNTS = 0.04
# The medians are searched for only if that is this cheap. Poison needs them regardless.
MEDIANS, MEDIANS_WITH_POISON = (0.01, 0.08), (0.03, 0.35)
# Columns that turn out to lie far from zero are worth more.
FAR_MEDIANS = (0.01, 0.15)
# One step of a shrinking ball, for its centre and for its radius, and all the steps.
STEP_CENTER, STEP_RADIUS, ALL_STEPS = (0.005, 0.1), (0.002, 0.05), 0.4
# The scales, each time that they are found, and a second look at rare columns.
SCALES, RARE_SCALES = (0.06, 0.3), 0.1
# Of what is left: both ends of every column, and the radius of the rows.
ENDS, RADIUS = 0.18, (0.04, 0.1)
# Of what is left, if there is poison: the scales without it, and the bulk's radius.
KEPT_SCALES, BULK_RADIUS = 0.2, 0.02
# Of what is left: each of the two releases behind the intervals.
SPREAD = 0.03
