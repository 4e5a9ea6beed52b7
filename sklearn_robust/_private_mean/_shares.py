"""What share of a private mean's cost each release may take.

A pair is the least and the most, between which the shape and the budget choose. The
mean gets what is left. `doc/private_mean.md` has the same table.
"""

# Each group's size, or each column's number of entries.
COUNTS = 0.04
# Of what is left: both ends of every column, and the radius of the rows.
ENDS, RADIUS = 0.18, (0.04, 0.1)
# Of what is left, if there is poison: the bulk's radius.
BULK_RADIUS = 0.02
# Of what is left: each of the two releases behind the intervals.
SPREAD = 0.03
