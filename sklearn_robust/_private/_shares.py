"""How a fit divides its cost, and when it believes a release.

Each share is of what is left, unless it says otherwise. A fit's last release gets all
the rest.
"""

SHARES = {
    # Whatever need only be rough, such as counts, offsets and mean squares. At ε = 1 it
    # shows a flag of about 150 rows, and no rarer is of use.
    "rough": 0.03,
    # Of a release's own share, what the choice of its radius takes.
    "radius": 0.12,
    # Of the whole cost, a first look at unknown labels, and a second if that left rows
    # unexplained. At ε = 1 they show 260 and 105 rows, and a model can use none rarer.
    "labels": 0.04,
    "more_labels": 0.25,
    # The most for all the looks at centres and scales.
    "units": 0.45,
    # Each round of the filter.
    "filter_moment": 0.25,
    "filter_histogram": 0.05,
    # A mean's ends, what lies beyond them, the radius of its rows, and what clipping
    # took if there are bounds to measure it by.
    "ends": 0.25,
    "tails": 0.2,
    "clip_radius": 0.06,
    "clipped": 0.15,
    # A table's fine histograms, without quartiles and with them.
    "histograms": 0.1,
    "quartiles": 0.45,
    # A model's preconditioner, and the sizes of its classes.
    "gram": 0.135,
    "classes": 0.08,
    # What a model's intervals take from the rest of its fit. Two looks at the Hessian
    # and the gradients' moment come first. The Newton step's noise is most of the
    # width, so it gets the rest.
    "inference": 0.8,
    "hessian": 0.07,
    "second_hessian": 0.12,
    "gradient_moment": 0.04,
    # The most that a model's level and quality take from descent.
    "judging": 0.3,
    # A search's trials. They need only be ranked, and the final fit is what is used.
    "trials": 0.4,
}

# In deviations of noise: what noise alone reaches in one fit of fifteen, which is for
# signs that cost more to miss than to imagine; a clear difference; and a count that is
# surely of some rows.
LIKELY, CLEAR, SURE_COUNT = 1.5, 2.0, 4.0
# This share of the rows is slight, be it the noise in a sum, what a filter has cut, or
# the other values of a column that passes for constant.
SLIGHT = 0.01
# OpenDP takes up to a minute to draw the noise of this many numbers.
MAX_RELEASED = 10**6
