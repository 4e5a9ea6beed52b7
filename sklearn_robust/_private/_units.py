"""A centre and a scale for each column, with no bounds: look, move the centre, repeat.

Each column gets a histogram of its distances from a centre, which starts at zero. If
they are all much the same, as for years, the centre moves there and the column is
looked at again. Many columns of one size instead share one scale, and a ball shrinks
about their noisy mean, as in Biswas, Dong, Kamath and Ullman, "CoinPress: Practical
Private Mean and Covariance Estimation".
"""

from dataclasses import dataclass, replace
from math import ceil, sqrt
from typing import Self

import numpy as np

from .._rows import (
    Block,
    IncompleteRows,
    Rows,
    bounded,
    careful_norms,
    map_entries,
    row_squares,
)
from .._sco import james_stein
from .._typing import Array
from ..privacy._internal import Ledger, Sensitivity, histogram_sensitivity
from ._clipping import Ball, standardized
from ._octaves import PEAK, SURE, Octaves
from ._shares import SHARES

# A look is paid to make the rows this many times a bin's noise.
AIMED_ROWS = 17
# A look that takes no more than this share of the cost is too cheap to save on.
CHEAP = 0.03
# A constant that is no round number takes about half this many looks to reach.
MAX_LOOKS = 30
# For speed, a look reads only this many rows, if they are enough.
SAMPLE = 2**17
# A column lies far from its centre if two octaves hold this share of it. They hold 28%
# of a normal law about its mean, and 94% of one that is three deviations out.
CONCENTRATED = 0.8
# A centre within this many scales of the median is near enough.
NEAR = 1 / 8
# With over this many columns, it is worth a release to learn how full the rows are.
WIDE = 16


@dataclass(frozen=True)
class Units:
    """Each column's centre, and the mean and the RMS of its distances from there.

    `usual` is the RMS of its untied entries: in that unit a rare category lies 1 out,
    and is no outlier. If they were measured, `seen` counts those that showed, `typical`
    is their geometric mean, and up to about `blind` entries in a bin may not show. A
    column is `unsettled` if the cost ran out before its centre reached its rows.
    """

    center: Array
    mean: Array
    rms: Array
    usual: Array
    unsettled: Array
    seen: Array | None = None
    typical: Array | None = None
    blind: Array | float = np.inf
    sides: Array | None = None
    shared: bool = False

    @classmethod
    def given(cls, center: Array, scale: Array) -> Self:
        """Units that cost nothing."""
        return cls(center, np.zeros(len(scale)), scale, scale, scale < 0)

    def scaled_by(self, scale: Array) -> Self:
        """The same centres, with scales that were not measured."""
        return replace(self, rms=scale, usual=scale, seen=None, typical=None)


@dataclass(frozen=True)
class Survey:
    """Finds the units of a mask of `columns`, for at most a `share` of the cost.

    Releases are recorded under `name`. Up to a `poison` share of a column is ignored if
    it lies far beyond the rest, and so are rows whose `weights` are 0.
    """

    rows: Rows
    ledger: Ledger
    name: str
    share: float
    columns: Array
    weights: Array
    poison: float = 0.0

    @classmethod
    def of(cls, rows: Rows, ledger: Ledger, name: str, poison: float) -> Self:
        """Of all the columns and rows, for a share of the cost that is left."""
        every = np.ones(rows.d, dtype=bool), np.ones(rows.n)
        return cls(rows, ledger, name, SHARES["units"] * ledger.left, *every, poison)

    def units(self, start: Array, fixed: bool, guess: Array | None = None) -> Units:
        """The units about a centre that is `fixed`, or else moves from its `start`.

        A `guess` at the scales says which columns are alike in size.
        """
        floor, count = self.ledger.left - self.share, int(self.columns.sum())
        entries, even = self._fullness(start, self.columns, guess)
        blind = self._aimed(entries, SURE) > self.share / 2
        costly = self._aimed(entries, AIMED_ROWS) > CHEAP
        if not (blind or (even and costly)):
            return self._by_column(start, fixed, entries, floor)
        guess = np.ones(self.rows.d) if guess is None else guess
        found = self._together(start, fixed, guess * self.columns, floor)
        return replace(found, shared=count > 1 and not even)

    def _aimed(self, entries: float, rows_over_noise: float) -> float:
        """The share that makes the rows so many times a bin's noise."""
        # Laplace's long tails call for higher thresholds.
        noise = self.rows.n / rows_over_noise / (1 + self.ledger.pure)
        return self.ledger.share_for(histogram_sensitivity(entries), float(noise))

    def _fullness(
        self, center: Array, columns: Array, guess: Array | None = None
    ) -> tuple[float, bool]:
        """How many untied entries a row may have, and if they are all much alike."""
        count, n = int(columns.sum()), self.rows.n
        aimed = self._aimed(count, AIMED_ROWS)
        if count <= WIDE or self._aimed(count, 10 * AIMED_ROWS) < CHEAP:
            return count, False

        def tally(Y: Block) -> Array:
            Y = map_entries(bounded(Y), np.abs)
            entries = np.minimum(map_entries(Y, np.sign).sum(axis=1), count)
            # Normal entries give 2/π in place of 1/3, and one dominant entry 1/count.
            even = Y.sum(axis=1) ** 2 > count * row_squares(Y) / 3
            return np.array([entries.sum(), count * np.count_nonzero(even)])

        view = standardized(
            self.rows, center, columns * (1 if guess is None else guess)
        )
        sensitivity = Sensitivity(2 * count, sqrt(2) * count)
        share = min(aimed, self.share, CHEAP) / 3
        terms = view.sum_blocks(tally), sensitivity, share
        (entries, even), noise = self.ledger.noisy(f"{self.name}_entries", *terms)
        most = float(np.clip((entries + 2 * noise) / n, 1, count))
        return most, bool(even > CONCENTRATED * count * n)

    def _by_column(
        self, center: Array, fixed: bool, entries: float, floor: float
    ) -> Units:
        """Look until no centre moves, and then once more where little has shown."""
        rows, ledger, total = self.rows, self.ledger, observed_shares(self.rows)
        found, far = Octaves.empty(rows.d), np.zeros(rows.d, dtype=bool)
        pending, target, expected = self.columns, center, found.expected
        cheap, retried, most = self._aimed(entries, AIMED_ROWS) <= CHEAP, False, entries
        for look in range(MAX_LOOKS):
            retry = not (pending.any() or retried)
            if retry:
                faint = found.seen < (PEAK + SURE) * found.noise
                pending, retried = self.columns & faint, True
            if not pending.any():
                break
            if look:
                most = min(entries, self._fullness(target, pending)[0])

            # No look takes all that is spare, as another may have to follow it.
            spare = ledger.left - floor
            least = CHEAP * pending.sum() / self.columns.sum() / (1 + look)
            share = min(max(self._aimed(most, AIMED_ROWS), least), 2 * spare / 3)
            share = spare / 3 if retry else share
            if look and share < self._aimed(most, SURE):
                break
            noise = ledger.deviation(histogram_sensitivity(most), share)
            if retry and noise * sqrt(2) > rows.n * found.noise[pending].min():
                break

            size = rows.n if retry else max(SAMPLE, ceil(AIMED_ROWS * noise))
            drawn = np.arange(min(size, rows.n))  # the rows are in a secret order
            center, found.expected = target, expected
            terms = ledger, self.name, share, self.weights[drawn], self.poison
            found.measure(rows.about(center).take(drawn), pending, most, *terms)

            # What shows in a wide bin is looked at again, in single octaves.
            rough = pending & found.rough
            move, needed = self._moves(found, cheap)
            move *= pending & ~rough & (not fixed)
            far = np.where(pending, rough | (needed & (move != 0)), far)
            target, pending = np.nan_to_num(center + move), rough | (move != 0)
            expected = np.where(pending, found.next_expected(move), expected)

        mean, rms, typical = found.moments(total)
        rms, seen = rms * np.sqrt(total), found.seen
        usual = np.nan_to_num(rms / np.sqrt(np.clip(seen, 1 / rows.n, 1)))
        blind = PEAK * found.noise * rows.n
        return Units(
            center, mean, rms, usual, far, seen * rows.n, typical, blind, found.sides
        )

    def _moves(self, found: Octaves, cheap: bool) -> tuple[Array, Array]:
        """How far to move each centre, and whether it is far from its rows."""
        total = observed_shares(self.rows)
        median, rms = found.median(total), found.moments(total)[1]
        needed = found.fullest > (CONCENTRATED - self.poison) * total
        # Any median is a better centre than zero, but few are worth a costly look.
        useful = np.abs(median) > (NEAR + 2 * SURE * found.noise) * rms
        # Rounding to two bits lands exactly on a tied value, such as a dummy's 1.
        mantissa, exponent = np.frexp(median * (needed | (cheap & useful)))
        return np.ldexp(np.round(4 * mantissa) / 4, exponent), needed

    def _together(
        self, center: Array, fixed: bool, guess: Array, floor: float
    ) -> Units:
        """Scales in proportion to a `guess`, or zero if not even their size shows."""
        rows, ledger, count = self.rows, self.ledger, int(self.columns.sum())
        scale, far = np.zeros(rows.d), False
        for _ in range(MAX_LOOKS):
            # Not `rows.norms`, whose rounding may depend on the other rows.
            lengths = standardized(rows, center, guess).map_rows(careful_norms)
            sizes = Rows(lengths[:, None] / sqrt(count))
            own = replace(self, rows=sizes, columns=np.ones(1, dtype=bool))
            if own._aimed(1, SURE) > (ledger.left - floor) / 2:
                break
            size = own._by_column(np.zeros(1), True, 1, floor).rms.item()
            scale = np.nan_to_num(size * guess)
            if fixed or not size:
                far = False
                break
            share = min(CHEAP, (ledger.left - floor) / 2)
            mean = private_offset(rows, center, scale, ledger, "center", share)
            center = np.nan_to_num(center + scale * mean)
            far = bool(mean @ mean > count / 4)
            if not far:
                break
        return replace(Units.given(center, scale), unsettled=self.columns & far)


def private_offset(
    rows: Rows, center: Array, scale: Array, ledger: Ledger, name: str, share: float
) -> Array:
    """The clipped rows' mean in scales, shrunk by as much as noise could explain."""
    ball, used = Ball("l2", rows.d), scale > 0
    radius = sqrt(max(used.sum(), 1))
    view = standardized(rows, center, scale)
    total, deviation = ball.noisy_sum(view, radius, ledger, name, share)
    total[used] = james_stein(total[used], deviation**2)
    return used * total * (radius / rows.n / observed_shares(rows))


def observed_shares(rows: Rows) -> Array | float:
    """The released share of each column that is not missing."""
    return rows.observed if isinstance(rows, IncompleteRows) else 1.0
