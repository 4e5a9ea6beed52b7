"""A privacy budget that several fits draw on."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import astuple
from datetime import UTC, datetime
from math import fsum, inf
from numbers import Integral, Real
from pathlib import Path
from threading import Lock
from typing import Any, Self

import numpy as np

from .._sklearn import Interval, StrOptions, validate_params
from ._accounting import (
    POSITIVE,
    RESERVED_SHARE,
    ROUNDING,
    Cost,
    epsilon_from_rho,
    rho_from_epsilon,
)
from ._budget_file import Charge, Limits, create, opened


class BudgetExceededError(RuntimeError):
    """A fit was refused, before it released anything, as its budget can't pay."""


class PrivacyBudget:
    """A limit on the total privacy loss of all the fits that are given it.

    With a `path`, each charge is committed to that file before anything is released,
    so worker processes, later runs and pickles all spend the one budget. Without it,
    the budget lives in this process, and a copy in any other refuses every fit.

    `clone`, `copy` and `deepcopy` all return the budget itself, so every fit of a grid
    search is charged. It is safe across threads.

    Parameters
    ----------
    epsilon : float, default=None
        The total ε.
    delta : float in [0, 1), default=None
        The δ at which `epsilon` holds, which is 1e-6 unless it is given. With 0, only
        pure-DP fits are accepted. A millionth of it is kept for selecting labels.
    rho : float, default=None
        The total ρ of zCDP, in place of `epsilon`.
    unit : {"row", "person"}, default=None
        What the total protects, which is a row unless it is given. With "person", a fit
        with no `groups` is refused, as happens in a search that doesn't route them.
    path : str or path-like, default=None
        An SQLite file, which is made if there is none. An existing one needs no other
        argument, and any that are given must agree with it.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_robust import PrivateHeavyTailedMean
    >>> from sklearn_robust.privacy import PrivacyBudget
    >>> budget = PrivacyBudget(rho=0.5)
    >>> X = np.random.default_rng(0).standard_normal((1000, 2))
    >>> _ = PrivateHeavyTailedMean(rho=0.2, budget=budget).fit(X)
    >>> budget.spent_rho, budget.n_fits
    (0.2, 1)
    """

    @validate_params(
        {
            "epsilon": [POSITIVE, None],
            "delta": [Interval(Real, 0, 1, closed="left"), None],
            "rho": [POSITIVE, None],
            "unit": [StrOptions({"row", "person"}), None],
            "path": [str, os.PathLike, None],
        },
        prefer_skip_nested_validation=True,
    )
    def __init__(
        self,
        epsilon: float | None = None,
        *,
        delta: float | None = None,
        rho: float | None = None,
        unit: str | None = None,
        path: str | os.PathLike[str] | None = None,
    ) -> None:
        # A NumPy scalar would be compared in its own, perhaps lower, precision.
        numbers = {"epsilon": epsilon, "delta": delta, "rho": rho}
        given: dict[str, Any] = {"unit": str(unit)} if unit else {}
        given |= {k: abs(float(v)) for k, v in numbers.items() if v is not None}
        if (epsilon and rho) or not (epsilon or rho or path):
            raise ValueError("Give exactly one of `epsilon` and `rho`.")
        self._limits, self._lock = Limits(**given), Lock()
        self._owner: int | None = os.getpid()
        self._charges: list[Charge] = []  # or, of a file, those last seen in it
        self._path = None if path is None else Path(path).expanduser().resolve()
        self._id, self._seen = "", 0
        if self._path is None:
            return
        if (epsilon or rho) and not self._path.exists():
            create(self._path, self._limits)
        with opened(self._path) as (self._id, stored, charges):
            if stored != (self._limits if epsilon or rho else stored._replace(**given)):
                raise ValueError(
                    f"The budget at {self._path} has other limits, which can't be "
                    f"changed: {_arguments(stored)}. To open it, give only `path`."
                )
            self._limits, self._charges, self._seen = stored, charges, len(charges)

    @property
    def epsilon(self) -> float | None:
        """The limit on ε, if the budget was given as one."""
        return self._limits.epsilon

    @property
    def delta(self) -> float:
        """The δ at which ε is stated."""
        return self._limits.delta

    @property
    def rho(self) -> float | None:
        """The limit on ρ, if the budget was given as one."""
        return self._limits.rho

    @property
    def path(self) -> Path | None:
        """The absolute path of the budget's file, if it has one."""
        return self._path

    @property
    def n_fits(self) -> int:
        """The number of charges."""
        return len(self._read())

    @property
    def spent_rho(self) -> float:
        """The total ρ of the charges."""
        return fsum(charge.rho for charge in self._read())

    @property
    def spent_epsilon(self) -> float:
        """The total ε of the charges, at this budget's `delta`."""
        charges = self._read()
        return self._total_epsilon(charges, fsum(c.selection_delta for c in charges))

    @property
    def remaining_rho(self) -> float:
        """The ρ that further fits can share, which under pure DP is 0."""
        limit = self.rho or 0.0
        if self.epsilon is not None and self.delta:
            reserved = RESERVED_SHARE * self.delta
            limit = rho_from_epsilon(self.epsilon, self.delta - reserved)
        return max(limit - self.spent_rho, 0.0)

    @validate_params(
        {"n_fits": [Interval(Integral, 1, None, closed="left")]},
        prefer_skip_nested_validation=True,
    )
    def split(self, n_fits: int) -> dict[str, Any]:
        """Give the arguments with which each of some fits takes an even share.

        The shares are of what is left now. Nothing is charged until the fits run.

        Parameters
        ----------
        n_fits : int
            How many fits are to share it.

        Returns
        -------
        arguments : dict
            `budget`, `delta`, and `rho` or, under pure DP, `epsilon`. Pass them to each
            estimator with ``**``.
        """
        name, left = self._left()
        if not left:
            raise BudgetExceededError(f"After {self.n_fits} fits, nothing is left.")
        return {name: left / n_fits, "delta": self.delta, "budget": self}

    @validate_params(
        {"epsilon": [POSITIVE, None], "rho": [POSITIVE, None], "label": [str, None]},
        prefer_skip_nested_validation=True,
    )
    def charge(
        self,
        epsilon: float | None = None,
        *,
        rho: float | None = None,
        label: str | None = None,
    ) -> None:
        """Pay for a release that another library is about to make.

        It must protect the budget's `unit`, when one is replaced by another. If the
        budget can't pay, this raises BudgetExceededError and records nothing.

        Parameters
        ----------
        epsilon : float, default=None
            The ε of a pure-DP release, such as Laplace noise. Its δ must be zero.
        rho : float, default=None
            The ρ of a zCDP release, such as Gaussian noise, in place of `epsilon`.
        label : str, default=None
            A note for the `history`. It is stored, so it must be public.
        """
        if (epsilon is None) == (rho is None):
            raise ValueError("Give exactly one of `epsilon` and `rho`.")
        self._charge(Cost.of(epsilon, 0, rho), self._limits.unit, label=label)

    def history(self) -> list[dict[str, Any]]:
        """List the charges, oldest first. ``pandas.DataFrame`` takes the list as it is.

        Returns
        -------
        records : list of dict
            Each has the `time` in UTC, the `estimator`'s name, its `parameters` but for
            the seed, the `unit` protected, and the `label`. Its cost alone is `rho` and
            `selection_delta`, and so `epsilon` at `delta`, which is 0 or the budget's.
        """
        return [
            {
                "time": charge.time and datetime.fromisoformat(charge.time),
                "estimator": charge.estimator,
                "parameters": json.loads(charge.parameters),
                "unit": charge.unit,
                "epsilon": Cost(*charge[:3]).epsilon_at(self.delta),
                "delta": self.delta if charge.epsilon is None else 0.0,
                "rho": charge.rho,
                "selection_delta": charge.selection_delta,
                "label": charge.label,
            }
            for charge in self._read()
        ]

    def reopen(self) -> Self:
        """Let a pickled budget that has no `path` pay for fits again, in this process.

        By calling this you vouch that the pickle is the latest, and that no other copy
        will be spent. Two open copies would each allow the whole remainder.

        Returns
        -------
        self : PrivacyBudget
        """
        if self._owner != os.getpid():
            self._lock, self._owner = Lock(), os.getpid()
        return self

    def _left(self) -> tuple[str, float]:
        """The argument that fits are to be given, and how much of it remains."""
        name, left, spent = "rho", self.remaining_rho, self.spent_rho
        if self.epsilon is not None and not self.delta:
            spent = self.spent_epsilon
            name, left = "epsilon", self.epsilon - spent
        return name, left if left > ROUNDING * spent else 0.0

    def _total_epsilon(self, costs: Sequence[Cost | Charge], aside: float) -> float:
        """The better of plain composition and of zCDP's, with some of δ set `aside`."""
        plain = fsum(inf if cost.epsilon is None else cost.epsilon for cost in costs)
        rho = fsum(cost.rho for cost in costs)
        if self.delta == 0 or rho == inf:
            return plain
        return min(plain, epsilon_from_rho(rho, self.delta - aside))

    def _require_room(self, costs: Sequence[Cost | Charge]) -> None:
        """Raise unless the limits cover all of these, the last of which is new."""
        if self.rho is None and self.delta == 0 and costs[-1].epsilon is None:
            raise BudgetExceededError(
                "A budget with delta=0 pays only for pure-DP fits. Set delta=0 and "
                "rho=None on the estimator."
            )
        reserved = RESERVED_SHARE * self.delta
        selecting = fsum(cost.selection_delta for cost in costs)
        if selecting > reserved * (1 + ROUNDING):
            raise BudgetExceededError(
                "This budget has too little delta left to select labels. Give the "
                "public ones as `classes`, or give the fit a smaller `delta`."
            )
        if self.epsilon is None:
            name, limit, total = "rho", self.rho, fsum(cost.rho for cost in costs)
        else:
            # How δ is divided may not depend on a release, and none precedes the first.
            aside = reserved if len(costs) > 1 else selecting
            name, limit = "epsilon", self.epsilon
            total = self._total_epsilon(costs, aside)
        if limit is None or total > limit * (1 + ROUNDING):
            raise BudgetExceededError(
                f"After {len(costs) - 1} fits, this one would bring {name} to "
                f"{total:.9g}, over the budget of {limit:.9g}. Its `split` method "
                "gives arguments that fit what is left."
            )

    @contextmanager
    def _record(self, *, write: bool = False) -> Iterator[list[Charge]]:
        """The charges so far. With `write`, only the block can append to them."""
        if self._path is None:
            with self._lock if write else nullcontext():
                yield self._charges
            return
        seen = self._seen  # before another thread can see a later state
        with opened(self._path, write=write) as (name, _, charges):
            if name != self._id or len(charges) < seen:
                raise ValueError(
                    f"The budget at {self._path} was replaced by another, or by an "
                    "older copy, so it no longer holds what was spent."
                )
            yield charges
        self._charges, self._seen = charges, len(charges)

    def _read(self) -> list[Charge]:
        with self._record() as charges:
            return [*charges]

    def _check(self, cost: Cost) -> None:
        """Refuse a fit early, by the charges last seen. `_charge` sees them all."""
        if self._path is None and self._owner != os.getpid():
            raise BudgetExceededError(
                "This is a copy of a PrivacyBudget, in a worker process or from a "
                "pickle, so a charge would never reach the original. Give the budget a "
                "`path`, or use n_jobs=1. To go on with a pickled one, call `reopen`."
            )
        self._require_room([*(self._charges or self._read()), cost])

    def _charge(
        self,
        cost: Cost,
        unit: str = "row",
        name: str | None = None,
        parameters: dict[str, Any] | None = None,
        label: str | None = None,
    ) -> None:
        if (self._limits.unit, unit) == ("person", "row"):
            raise BudgetExceededError(
                "This budget protects people, and the fit was given no `groups`. In a "
                "search or a Pipeline, enable metadata routing, and call "
                "`set_fit_request(groups=True)` on the estimator."
            )
        if self._path is None:
            self._check(cost)  # a forked copy's lock may be held for ever
        public = _public(parameters or {})
        label = None if label is None else str(label)
        with self._record(write=True) as charges:
            self._require_room([*charges, cost])
            time = datetime.now(UTC).isoformat(timespec="seconds")
            charges.append(
                Charge._make([*astuple(cost), time, name, public, unit, label])
            )

    def __sklearn_clone__(self) -> Self:
        return self

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {
            "limits": self._limits[:3],
            "unit": self._limits.unit,
            "charges": [] if self._path else [*map(tuple, self._charges)],
            "file": self._path and (str(self._path), self._id, self._seen),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The file is not opened yet, so a published model loads and predicts anywhere.
        self._limits = Limits._make([*state["limits"], state.get("unit", "row")])
        self._charges = [Charge(*charge) for charge in state["charges"]]
        path, self._id, self._seen = state.get("file") or (None, "", 0)
        self._path, self._lock, self._owner = path and Path(path), Lock(), None

    def __repr__(self) -> str:
        path = f", path={str(self._path)!r}" if self._path else ""
        try:
            name, left = self._left()
            spent = f"epsilon={self.spent_epsilon:.4g}, rho={self.spent_rho:.4g}"
            state = f"spent {spent}; left {name}={left:.4g}"
        except (OSError, ValueError):
            state = "can't be read"
        return f"PrivacyBudget({_arguments(self._limits)}{path}) <{state}>"


def _arguments(limits: Limits) -> str:
    name = "rho" if limits.epsilon is None else "epsilon"
    unit = ", unit='person'" * (limits.unit == "person")
    return f"{name}={getattr(limits, name):g}, delta={limits.delta:g}{unit}"


def _public(parameters: dict[str, Any]) -> str:
    """As JSON. A seed would undo the noise, and an object's repr could hold rows."""

    def plain(value: object) -> object:
        if isinstance(value, np.floating):  # `tolist` leaves a long double as it is
            return float(value)
        array = isinstance(value, np.ndarray | np.integer | np.bool)
        return np.asarray(value).tolist() if array else type(value).__name__

    kept = {k: v for k, v in parameters.items() if k not in ("budget", "random_state")}
    return json.dumps(kept, skipkeys=True, default=plain)
