"""A strategy for Flower's Message API. It needs the `flower` extra."""

from __future__ import annotations  # so that the manual builds with Flower mocked

from collections import Counter
from collections.abc import Iterable
from logging import getLogger
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from flwr.app import Array as FlowerArray
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.serverapp.strategy import FedAvg
from sklearn.utils import check_scalar

from ._estimators import robust_mean
from ._typing import Array, Seed

__all__ = ["RobustFedAvg"]

# The robust mean's theory covers bad rows with up to this share of the weight.
MAX_BAD_WEIGHT = 1 / 3
_log = getLogger("flwr")


class _Reply(NamedTuple):
    content: RecordDict
    layers: dict[str, Array]
    metrics: dict[str, Array]
    claim: float

    def layout(self) -> tuple[frozenset[Any], ...]:
        parts = self.layers, self.metrics
        return tuple(frozenset((k, a.shape) for k, a in p.items()) for p in parts)


class RobustFedAvg(FedAvg):
    """Flower's `FedAvg`, with :func:`~sklearn_robust.robust_mean` for its averages.

    A reply is logged and left out if it is an error, can't be read, has a layer that
    isn't finite, claims no positive number of examples, or has other keys or shapes
    than most. A round with no other reply keeps the model as it was.

    Parameters
    ----------
    epsilon : float in [0, 0.5), default=0.1
        An upper bound on the share of a round's replies that come from bad clients,
        whatever sizes they claim. Replies that are left out use up none of it.
    max_weight : float, default=None
        The most examples that a client counts for. None is the round's median claim.
        The cap is lowered if bad clients could hold over a third of the weight.
    random_state : int, RandomState instance or None, default=None
        As in :func:`~sklearn_robust.robust_mean`.
    **options
        Those of `FedAvg`. By default each metric is a robust mean too. Your own
        function for metrics gets the replies that are kept, with their claims uncapped.
    """

    def __init__(
        self,
        epsilon: float = 0.1,
        *,
        max_weight: float | None = None,
        random_state: Seed = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        check_scalar(
            epsilon, "epsilon", Real, min_val=0, max_val=0.5, include_boundaries="left"
        )
        if max_weight is not None:
            check_scalar(max_weight, "max_weight", Real, min_val=1)
        self.epsilon, self.max_weight = epsilon, max_weight
        self.random_state, self._options = random_state, options

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        """Give the robust means of the clients' arrays and of their metrics."""
        kept, n_bad = self._usable(replies, train=True)
        if not kept:
            return None, None
        if self.epsilon and not n_bad:
            _log.warning(
                "With epsilon=%g, %d replies are too few to allow for a bad one.",
                *(self.epsilon, len(kept)),
            )
        mean = self._mean([reply.layers for reply in kept], kept, n_bad)
        arrays = ArrayRecord({key: FlowerArray(layer) for key, layer in mean.items()})
        return arrays, self._metrics(kept, n_bad, "train_metrics_aggr_fn")

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        """Give the robust means of the clients' metrics."""
        kept, n_bad = self._usable(replies, train=False)
        return self._metrics(kept, n_bad, "evaluate_metrics_aggr_fn") if kept else None

    def _usable(
        self, replies: Iterable[Message], *, train: bool
    ) -> tuple[list[_Reply], int]:
        """The replies that can be averaged, and how many of them may be bad."""
        messages, read = list(replies), []
        for message in messages:
            node = message.metadata.src_node_id
            try:
                read.append((node, _read(message, self.weighted_by_key, train)))
            except Exception as error:  # a client's bytes can make NumPy raise anything
                _log.warning("Left out the reply of node %d: %r", node, error)
        layouts, kept = Counter(reply.layout() for _, reply in read), []
        for node, reply in read:
            if reply.layout() == layouts.most_common(1)[0][0]:
                kept.append(reply)
            else:
                _log.warning("Left out the reply of node %d: odd keys or shapes", node)
        _log.info("Kept %d of %d replies", len(kept), len(messages))
        allowed = int(round(self.epsilon * len(messages), 9))
        return kept, min(allowed, (len(kept) - 1) // 2)

    def _metrics(self, kept: list[_Reply], n_bad: int, option: str) -> MetricRecord:
        if own := self._options.get(option):
            return own([reply.content for reply in kept], self.weighted_by_key)
        means = MetricRecord()
        for key, first in kept[0].metrics.items():
            # An honest client's metric may be undefined, as an AUC is with one class.
            known = [reply for reply in kept if np.isfinite(reply.metrics[key]).all()]
            mean = np.full(first.shape, np.nan)
            if known and first.size:
                rows = np.array([reply.metrics[key].ravel() for reply in known])
                mean = self._mean(rows, known, min(n_bad, (len(known) - 1) // 2))
            means[key] = mean.reshape(first.shape).tolist()
        return means

    def _mean(self, rows: Any, replies: list[_Reply], n_bad: int) -> Any:
        claims = np.array([reply.claim for reply in replies])
        weights, share = _capped(claims, n_bad, self.max_weight)
        return robust_mean(
            rows,
            share,
            sample_weight=weights,
            nonfinite="outlier",  # a float64 may overflow the others' float32
            random_state=self.random_state,
        )


def _read(message: Message, weight_key: str, train: bool) -> _Reply:
    """A reply's numbers, or an error that says what is wrong with it."""
    if message.has_error():
        raise RuntimeError(message.error.reason)
    content, layers = message.content, {}
    if len(content.metric_records) != 1 or (train and len(content.array_records) != 1):
        raise ValueError("It needs one MetricRecord, and in training one ArrayRecord.")
    (record,) = content.metric_records.values()
    metrics = {key: np.asarray(value, float) for key, value in record.items()}
    claim = metrics.pop(weight_key, np.zeros(()))
    if claim.ndim or not 0 < claim < np.inf:
        raise ValueError(f"Its {weight_key!r} is not a positive number.")
    if train:
        (arrays,) = content.array_records.values()
        layers = {key: array.numpy() for key, array in arrays.items()}
    for key, layer in layers.items():
        if layer.dtype.kind not in "biuf" or not np.isfinite(layer).all():
            raise ValueError(f"Its layer {key!r} is not all finite real numbers.")
    return _Reply(content, layers, metrics, float(claim))


def _capped(claims: Array, n_bad: int, most: float | None) -> tuple[Array, float]:
    """The clients' weights, and the largest share of them that `n_bad` clients hold."""
    claims = claims.clip(max=most or np.quantile(claims, 0.5, method="lower"))
    # The last cap makes the weights equal, and then no claim gains anything.
    for cap in np.unique(claims)[::-1]:
        weights = np.minimum(claims, cap) / cap
        share = np.sort(weights)[::-1][:n_bad].sum() / weights.sum()
        if share <= MAX_BAD_WEIGHT:
            break
    return weights, float(share)
