"""The strategy in Flower's own loop, with its clients called in this process."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits

pytest.importorskip("flwr")
torch = pytest.importorskip("torch")

from flwr.app import (  # noqa: E402
    Array,
    ArrayRecord,
    Context,
    Error,
    Message,
    MetricRecord,
    RecordDict,
)
from flwr.clientapp import ClientApp  # noqa: E402
from flwr.serverapp.strategy import FedAvg  # noqa: E402
from flwr.supercore.task_identity import TaskIdentity  # noqa: E402

from sklearn_robust.flower import RobustFedAvg  # noqa: E402

N = 10
RNG = np.random.default_rng(0)
W, SIZES = RNG.standard_normal((N, 30), np.float32), RNG.integers(50, 100, N).tolist()


@pytest.fixture(autouse=True)
def identity(monkeypatch):
    """What Flower's runtime sets before it starts a ServerApp."""
    for name in "_run_id", "_node_id", "_task_id":
        monkeypatch.setattr(TaskIdentity, name, 1)


def content(layers, metrics):
    arrays = {k: v if isinstance(v, Array) else Array(v) for k, v in layers.items()}
    return RecordDict({"arrays": ArrayRecord(arrays), "metrics": MetricRecord(metrics)})


def honest(i, layers=(), metrics=()):
    return content(
        {"w": W[i], "steps": np.array(7), **dict(layers)},
        {"num-examples": SIZES[i], "loss": i / N, "by-class": [i, 1], **dict(metrics)},
    )


def replies(contents):
    # Flower promises only an iterable.
    for node, sent in enumerate(contents):
        yield Message(sent, reply_to=Message(RecordDict(), node, "train"))


def assert_as_fedavg(strategy, contents, expected):
    arrays, metrics = strategy.aggregate_train(1, replies(contents))
    plain, plain_metrics = FedAvg().aggregate_train(1, list(replies(expected)))
    assert list(arrays) == ["w", "steps"]
    assert_allclose(arrays["w"].numpy(), plain["w"].numpy(), atol=1e-6, strict=True)
    assert_allclose(arrays["steps"].numpy(), np.array(7), strict=True)
    assert metrics.keys() == plain_metrics.keys()
    for key in metrics:
        assert_allclose(metrics[key], plain_metrics[key], strict=True)


@pytest.mark.parametrize("epsilon", [0, 0.1])
def test_honest_clients_get_fedavgs_result(epsilon):
    contents = [honest(i) for i in range(N)]
    assert_as_fedavg(RobustFedAvg(epsilon, max_weight=100), contents, contents)


BROKEN = {
    "failure": Error(0, "out of memory"),
    "empty": RecordDict(),
    "no arrays": RecordDict({"m": MetricRecord({"num-examples": 5})}),
    "no claim": content({"w": W[0], "steps": np.array(7)}, {"loss": 1.0}),
    **{
        f"claim {claim}": honest(0, metrics={"num-examples": claim})
        for claim in (-1, 0, np.nan, np.inf, [5])
    },
    "shape": honest(0, {"w": W[0, :5]}),
    "extra layer": honest(0, {"more": W[0]}),
    "NaN": honest(0, {"w": W[0] * np.nan}),
    "text": honest(0, {"w": W[0].astype(str)}),
    "complex": honest(0, {"w": W[0].astype(complex)}),
    "bytes": honest(0, {"w": Array("float32", (30,), "numpy.ndarray", b"PK\x03\x04")}),
    "extra metric": honest(0, metrics={"more": 1}),
    "metric's shape": honest(0, metrics={"loss": [1.0]}),
}


@pytest.mark.parametrize("broken", BROKEN.values(), ids=BROKEN)
def test_a_broken_reply_is_logged_and_left_out(broken, caplog):
    others = [honest(i) for i in range(1, N)]
    assert_as_fedavg(RobustFedAvg(max_weight=100), [broken, *others], others)
    assert "Left out the reply of node 0" in caplog.text


@pytest.mark.parametrize("contents", [[], [BROKEN["failure"], BROKEN["claim -1"]]])
def test_a_round_with_nothing_to_average(contents):
    assert RobustFedAvg().aggregate_train(1, replies(contents)) == (None, None)
    assert RobustFedAvg().aggregate_evaluate(1, replies(contents)) is None


@pytest.mark.parametrize("max_weight", [None, 1e6])
@pytest.mark.parametrize("n_bad", [1, 2, 4])
@pytest.mark.parametrize("claim", [1e-300, 1, 2**63 - 1, 1e308])
def test_no_claim_buys_the_model_or_the_metrics(claim, n_bad, max_weight):
    lies = {"num-examples": claim, "loss": 1e6}
    contents = [honest(i, {"w": W[i] + 100}, lies) for i in range(n_bad)]
    contents += [honest(i) for i in range(n_bad, N)]
    strategy = RobustFedAvg(n_bad / N, max_weight=max_weight, random_state=0)
    arrays, metrics = strategy.aggregate_train(1, replies(contents))
    assert np.abs(arrays["w"].numpy() - W[n_bad:].mean(axis=0)).max() < 1
    assert 0 < metrics["loss"] < 1
    assert 0 < strategy.aggregate_evaluate(1, replies(contents))["loss"] < 1


def test_honest_failures_use_up_none_of_epsilon():
    contents = [honest(i, {"w": W[i] + 100}) for i in range(2)]
    contents += [BROKEN["NaN"], BROKEN["failure"], *map(honest, range(4, N))]
    arrays, _ = RobustFedAvg(0.2).aggregate_train(1, replies(contents))
    assert np.abs(arrays["w"].numpy() - W[4:].mean(axis=0)).max() < 1


def test_the_first_client_cannot_reorder_the_layers():
    contents = [honest(i) for i in range(N)]
    first = content({"steps": np.array(7), "w": W[0]}, dict(contents[0]["metrics"]))
    assert_as_fedavg(RobustFedAvg(max_weight=100), [first, *contents[1:]], contents)


def test_undefined_metrics_and_ones_own_function():
    contents = [
        honest(i, metrics={"auc": 0.75 if i else np.nan, "never": np.nan, "none": []})
        for i in range(N)
    ]
    found = RobustFedAvg().aggregate_evaluate(1, replies(contents))
    assert_allclose([found["auc"], found["never"]], [0.75, np.nan])
    assert found["none"] == []
    strategy = RobustFedAvg(evaluate_metrics_aggr_fn=lambda kept, key: (len(kept), key))
    found = strategy.aggregate_evaluate(1, replies([BROKEN["claim -1"], *contents]))
    assert found == (N, "num-examples")


def test_too_few_clients_for_epsilon_are_logged(caplog):
    assert_as_fedavg(RobustFedAvg(), [honest(0)], [honest(0)])
    assert "too few to allow for a bad one" in caplog.text


@pytest.mark.parametrize("params", [{"epsilon": 0.5}, {"max_weight": 0}])
def test_parameters_are_checked_before_any_round(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        RobustFedAvg(**params)


class LocalGrid:
    """What a strategy uses of a Grid. As in Flower, an exception becomes a reply."""

    def __init__(self, app):
        self.app = app

    def get_node_ids(self):
        return range(N)

    def send_and_receive(self, messages, *, timeout=None):
        for message in sorted(messages, key=lambda m: m.metadata.dst_node_id):
            context = Context(1, message.metadata.dst_node_id, {}, RecordDict(), {})
            try:
                yield self.app(message, context)
            except RuntimeError as error:
                yield Message(Error(0, str(error)), reply_to=message)


def network(arrays=None):
    torch.manual_seed(0)
    nn = torch.nn
    model = nn.Sequential(
        nn.Linear(64, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 10)
    )
    if arrays is not None:
        model.load_state_dict(arrays.to_torch_state_dict())
    return model


def flipped(state):
    state["3.weight"] *= -10


def negative_variance(state):
    state["1.running_var"][0] = -1


def federate(strategy, attack):
    """Nodes 0 and 1 attack and overstate their sizes, and node 2 always fails."""
    X, y = map(torch.tensor, load_digits(return_X_y=True))
    X, app = X.float() / 16, ClientApp()

    @app.train()
    def train(message, context):
        node, model = context.node_id, network(message.content["arrays"])
        if node == 2:
            raise RuntimeError("out of memory")
        optimizer = torch.optim.SGD(model.parameters(), 0.5)
        for _ in range(8):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(X[node::N]), y[node::N])
            loss.backward()
            optimizer.step()
        state, size = model.state_dict(), len(y[node::N])
        if node < 2:
            attack(state)
            size = 10**9
        metrics = MetricRecord({"num-examples": size, "loss": loss.item()})
        reply = RecordDict({"arrays": ArrayRecord(state), "metrics": metrics})
        return Message(reply, reply_to=message)

    @app.evaluate()
    def evaluate(message, context):
        node, model = context.node_id, network(message.content["arrays"]).eval()
        right = model(X[node::N]).argmax(1) == y[node::N]
        metrics = {"num-examples": len(right), "accuracy": right.float().mean().item()}
        return Message(RecordDict({"metrics": MetricRecord(metrics)}), reply_to=message)

    return strategy.start(LocalGrid(app), ArrayRecord(network().state_dict()), 4)


@pytest.mark.parametrize("attack", [flipped, negative_variance])
def test_a_network_with_batch_norm_trains_under_attack(attack):
    assert federate(FedAvg(), attack).evaluate_metrics_clientapp[4]["accuracy"] < 0.3
    result = federate(RobustFedAvg(0.2, random_state=0), attack)
    assert result.evaluate_metrics_clientapp[4]["accuracy"] > 0.9
    assert result.train_metrics_clientapp[4]["loss"] < 0.5
    state = result.arrays.to_torch_state_dict()
    assert (state["1.running_var"] > 0).all()
    torch.testing.assert_close(state["1.num_batches_tracked"], torch.tensor(32))
