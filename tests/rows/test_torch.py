"""`robust_mean` on PyTorch's own tensors, on the CPU."""

from collections import OrderedDict

import pytest
from sklearn import config_context

from sklearn_robust import robust_mean

torch = pytest.importorskip("torch")
assert_close = torch.testing.assert_close  # which checks the dtype and the device too


def vectors(d=600):
    rows = torch.randn(20, d, generator=torch.Generator().manual_seed(0))
    rows[:3] += 50
    return rows


@pytest.mark.parametrize("d", [5, 600])
@pytest.mark.parametrize(
    "dtype", ["float64", "float32", "float16", "bfloat16", "float8_e5m2"]
)
def test_flat_vectors(dtype, d):
    rows = vectors(d).to(getattr(torch, dtype))
    found = robust_mean(list(rows), 0.2, random_state=0)
    assert type(found) is torch.Tensor
    assert found.dtype == rows.dtype
    precision = max(torch.finfo(rows.dtype).eps, 1e-6)
    assert_close(found.double(), rows[3:].double().mean(0), atol=precision, rtol=0)


@pytest.mark.parametrize("held", [torch.nn.Parameter, lambda v: v.requires_grad_() * 1])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_tensors_that_require_gradients_give_a_detached_mean(held, dtype):
    rows = vectors().to(dtype)
    found = robust_mean([[held(row.clone())] for row in rows], 0.2)[0]
    assert not found.requires_grad
    assert_close(found, rows[3:].float().mean(0).to(dtype))


def test_a_state_dict_loads_and_is_left_unchanged():
    def module(i, row):
        model = torch.nn.Sequential(torch.nn.Linear(30, 20), torch.nn.BatchNorm1d(20))
        model[0].weight.data, model[0].bias.data = row.view(30, 20).T, row[:20].clone()
        model[1].num_batches_tracked += 2**40 if i >= 3 else 0
        model.register_buffer("mask", torch.tensor([True, False, i < 3]))
        model.register_buffer("codes", torch.tensor([-3, 100], dtype=torch.int8))
        model.register_buffer("scale", torch.tensor(1.5, dtype=torch.bfloat16))
        return model

    rows = vectors()
    found = robust_mean([module(*c).state_dict() for c in enumerate(rows)], 0.2)
    expected = module(3, rows[3:].mean(0))
    assert type(found) is OrderedDict
    assert_close(found, expected.state_dict())
    expected.load_state_dict(found)
    assert_close(rows, vectors(), atol=0, rtol=0)


@pytest.mark.parametrize("odd", [torch.Tensor.numpy, torch.Tensor.bfloat16])
def test_the_first_client_does_not_set_the_type(odd):
    rows = vectors()
    assert_close(robust_mean([odd(rows[0]), *rows[1:]], 0.2), rows[3:].mean(0))


def test_weights_may_be_a_tensor():
    rows, sizes = vectors(), torch.arange(50, 70)
    found = robust_mean(list(rows), 0.2, sample_weight=sizes)
    assert_close(found, sizes[3:].float() @ rows[3:] / sizes[3:].sum())


def test_a_matrix_follows_scikit_learns_dispatch():
    rows = vectors()
    assert_close(robust_mean(rows, 0.2), rows[3:].double().mean(0).numpy())
    with config_context(array_api_dispatch=True):
        assert_close(robust_mean(rows, 0.2), rows[3:].mean(0))
        assert_close(robust_mean(list(rows), 0.2), rows[3:].mean(0))


@pytest.mark.parametrize(
    "odd", [torch.Tensor.to_sparse, torch.Tensor.cfloat, lambda v: v.to("meta")]
)
def test_an_unreadable_tensor_is_named(odd):
    updates = [{"w": row} for row in vectors()]
    updates[4]["w"] = odd(updates[4]["w"])
    with pytest.raises(TypeError, match=r"client 4, the layer \['w'\] can't be read"):
        robust_mean(updates, 0.2)
