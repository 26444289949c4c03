"""One rounding that all of a product's terms share is no fault, and hides none."""

import pytest
import torch
import torch.nn.functional as F
from healthy_runs import TorchRun

F16, BF16, F32 = torch.float16, torch.bfloat16, torch.float32
SIGNS = torch.arange(1024) % 2 * 2 - 1


def centred(x):
    return x - x.mean(-1, keepdim=True)


PRODUCTS = {
    "left": lambda x, w: centred(x) @ w,
    "right": lambda x, w: w.T @ centred(x).T,
    "number": lambda x, w: (x - 3.001) @ w,
    "signs": lambda x, w: (centred(x) * SIGNS) @ (w * SIGNS[:, None]),
    "scale": lambda x, w: (x * x[:, :1].abs().sqrt()).float() @ w.float(),
    "image": lambda x, w: F.conv1d(centred(x).view(16, 32, 32), w.view(64, 32, 32)),
    "filter": lambda x, w: F.conv1d(w.T[:, None], centred(x)[:, None]),
}


def operands(dtype):
    torch.manual_seed(0)
    return (torch.randn(16, 1024) + 3).to(dtype), torch.rand(1024, 64).to(dtype)


@pytest.mark.parametrize("name", PRODUCTS)
def test_a_shared_rounding_is_clean_and_a_fault_beside_it_shows(tmp_path, name):
    run = TorchRun(tmp_path, PRODUCTS[name], *operands(F16))
    run.report(status=0)
    assert run.last(spoil=lambda y: y * 1.1)["verdict"] == "wrong"


def test_a_shared_error_of_libm_in_f32_is_clean(tmp_path):
    x, w = operands(F32)
    x, base = 3 + (x - 3) / 16, 20 + torch.rand(16, 1) / 8
    run = TorchRun(tmp_path, lambda x, w, base: (x - base.log()) @ w, x, w, base)
    one_ulp_off = base.log().nextafter(torch.tensor(9.0))
    run.report(spoil=lambda _: (x - one_ulp_off) @ w, status=0)
    run.report(spoil=lambda y: y + 0.01, status=1)


def test_an_error_that_a_wide_bound_alone_allows_is_no_pass(tmp_path):
    x, w = operands(BF16)
    x = torch.cat([x[:, :128], 6 - x[:, :128]], 1)  # its mean needs next to no rounding
    run = TorchRun(tmp_path, PRODUCTS["left"], x, w[:256])
    run.report(status=0)
    found = run.last(spoil=lambda y: y + 1.4)
    assert found["verdict"] == "unchecked" and "product's operands" in found["reason"]


@pytest.mark.parametrize("rounds_as_declared", [True, False])
def test_a_querys_rounding_is_in_all_of_its_scores(tmp_path, rounds_as_declared):
    torch.manual_seed(0)
    q, gain = torch.randn(2, 1, 2, 32, 16).half()
    # Two groups of keys that each query scores alike, and whose values are opposite.
    side = SIGNS[:, None]
    q[..., 8:], gain[..., 8:] = -q[..., :8] * 3, gain[..., :8] / 3
    k = (side * 2 + torch.randn(1, 2, 1024, 16) / 8).half()
    v = (side + 1 + torch.randn(1, 2, 1024, 16) / 8).half()
    attend = F.scaled_dot_product_attention
    run = TorchRun(tmp_path, lambda q, gain, k, v: attend(q * gain, k, v), q, gain, k, v)
    otherwise = q.float() * gain * (1 + (torch.rand(q.shape) - 0.5) * 2**-11)
    y = attend(q * gain if rounds_as_declared else otherwise.half(), k, v)
    run.report(spoil=lambda _: y, status=0)
    run.report(spoil=lambda _: y * 1.5, status=1)
