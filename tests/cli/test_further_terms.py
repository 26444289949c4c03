"""Correct kernels differ. Each way is clean and named, and leaves the faults beside it in view."""

import math

import pytest
import torch
from graphs import write_graph
from harness import check
from safetensors.torch import save_file
from torch.nn import functional

BF16, F16, FP8 = torch.bfloat16, torch.float16, torch.float8_e4m3fn
NAMES = {BF16: "bf16", F16: "f16", torch.float32: "f32", FP8: "f8e4m3fn"}
LINEAR = "%y = aten.linear.default(%x, %w)"
BIASED = "%y = aten.linear.default(%x, %w, %b)"


@pytest.fixture
def judge(tmp_path):
    """Checks `y`, and any other results, as computed by `nodes` from the inputs."""

    def judge(nodes, inputs, y, **results):
        declared = "  ".join(
            f"input %{name}: {NAMES[x.dtype]}[{','.join(map(str, x.shape))}]"
            for name, x in inputs.items()
        )
        model = write_graph(tmp_path, f"{declared}  {nodes}  output %y", "fx")
        tensors = {k: v.contiguous() for k, v in (inputs | results | {"y": y}).items()}
        save_file(tensors, tmp_path / "capture.safetensors")
        return check(model, tmp_path / "capture.safetensors")["values"]["y"]

    return judge


def needs(value, *terms):
    return value["verdict"] == "ok" and value.get("terms", []) == list(terms)


def is_wrong(value, words=""):
    return value["verdict"] == "wrong" and words in (value["cause"] or {}).get("text", "")


def factors(dtype, depth=1001, outliers=False):
    x, w = torch.randn(48, depth), torch.randn(96, depth) / 32
    if outliers:
        x[:, [3, 400, 777]] *= 100
    return {"x": x.to(dtype), "w": w.to(dtype)}


def parts_of(x, w, count):
    pairs = zip(x.float().chunk(count, 1), w.float().chunk(count, 1), strict=True)
    return [(a @ b.T).to(x.dtype) for a, b in pairs]


def in_a_ring(parts):
    return sum(parts[1:], parts[0])


def in_f32(parts):
    return torch.stack(parts).float().sum(0).to(parts[0].dtype)


@pytest.mark.parametrize("dtype", [BF16, F16])
@pytest.mark.parametrize("count, add", [(2, in_a_ring), (8, in_a_ring), (11, in_f32), (32, in_f32)])
def test_a_split_sum_is_clean_and_a_scale_on_it_is_not(judge, dtype, count, add):
    inputs = factors(dtype) | {"b": torch.randn(96).to(dtype)}
    y = add(parts_of(inputs["x"], inputs["w"], count)) + inputs["b"]
    assert needs(judge(BIASED, inputs, y), "split_sum")
    assert is_wrong(judge(BIASED, inputs, (y.float() * 1.01).to(dtype)), "1.01 times")


def test_a_whole_sum_keeps_its_tight_budget(judge):
    inputs = factors(BF16)
    value = judge(LINEAR, inputs, in_f32(parts_of(*inputs.values(), 1)))
    assert needs(value) and value["resolution"] < 0.02


@pytest.mark.parametrize("depth", [24, 32, 64])
def test_a_short_sum_that_is_rounded_at_each_term_does_not_pass_for_a_split(judge, depth):
    inputs = factors(F16, depth)
    assert needs(judge(LINEAR, inputs, in_a_ring(parts_of(*inputs.values(), 2))), "split_sum")
    weak = in_a_ring(parts_of(*inputs.values(), depth))
    assert judge(LINEAR, inputs, weak)["verdict"] == "imprecise"


def test_rows_that_repeat_are_no_bias(judge):
    x, w = factors(F16).values()
    x = torch.cat([x, x[-1].expand(400, -1)])
    for head in w[:24].split(2):
        assert judge(LINEAR, {"x": x, "w": head}, in_f32(parts_of(x, head, 8)))["verdict"] == "ok"


def test_halves_that_cancel_are_rounded_at_their_own_size(judge):
    x, w = (factor.abs() for factor in factors(F16, 4096).values())
    w[:, 2048:] *= -1
    assert needs(judge(LINEAR, {"x": x, "w": w}, in_a_ring(parts_of(x, w, 2))), "split_sum")


def test_a_convolution_and_a_plain_sum_may_be_split_too(judge):
    x, w = torch.randn(2, 64, 12, 12).to(BF16), (torch.randn(32, 64, 3, 3) / 24).to(BF16)
    halves = zip(x.float().chunk(2, 1), w.float().chunk(2, 1), strict=True)
    y = in_a_ring([functional.conv2d(*half).to(BF16) for half in halves])
    assert needs(judge("%y = aten.conv2d.default(%x, %w)", {"x": x, "w": w}, y), "split_sum")
    x = torch.randn(2000, 256).to(BF16)
    y = in_a_ring([part.sum(1) for part in x.chunk(4, 1)])
    total = "%y = aten.sum.dim_IntList(%x, [1])"
    assert needs(judge(total, {"x": x}, y), "split_sum")
    assert is_wrong(judge(total, {"x": x}, x[:, :-2].sum(1)), "stops after 254 of its 256")


def test_one_spoilt_element_does_not_pass_for_a_split(judge):
    inputs = factors(BF16)
    y = in_f32(parts_of(*inputs.values(), 1))
    y.view(-1)[y.abs().argmin()] += y.std() / 128
    assert is_wrong(judge(LINEAR, inputs, y))


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("dropped, outliers", [(1, False), (4, False), (40, False), (1, True)])
def test_a_dropped_tail_is_wrong_however_small_beside_a_rounding(judge, count, dropped, outliers):
    inputs = factors(BF16, 4096 + dropped, outliers)
    y = in_a_ring(parts_of(inputs["x"][:, :4096], inputs["w"][:, :4096], count))
    assert is_wrong(judge(LINEAR, inputs, y), f"stops after 4096 of its {4096 + dropped} terms")


@pytest.mark.parametrize("first, end", [(0, 16), (512, 544), (256, 512)])
def test_a_lost_tile_or_part_is_named(judge, first, end):
    inputs = factors(BF16, 1024)
    x = inputs["x"].clone()
    x[:, first:end] = 0
    y = in_a_ring(parts_of(x, inputs["w"], 4))
    assert is_wrong(judge(LINEAR, inputs, y), f"lacks the terms [{first}:{end}]")


def test_a_scale_shows_through_the_roundings_of_a_bias(judge):
    x, w = (factor.abs() for factor in factors(BF16).values())
    inputs = {"x": x, "w": w, "b": torch.randn(96).to(BF16)}
    exact = functional.linear(*(each.float() for each in inputs.values()))
    assert needs(judge(BIASED, inputs, in_f32(parts_of(x, w, 1)) + inputs["b"]))
    assert is_wrong(judge(BIASED, inputs, (exact * 1.008).to(BF16)), "times what it should be")


def on_tensor_cores(x, w, bits, width, run):
    """Terms are lined up with the largest and cut off. After each run, the total moves into f32."""
    terms = x.double()[:, None] * w.double()
    total = 0
    for stretch in terms.split(run, -1):
        partial = torch.zeros_like(terms[..., :1])
        for group in stretch.split(width, -1):
            addends = torch.cat([partial, group], -1)
            step = 2.0 ** (addends.abs().amax(-1, keepdim=True).frexp().exponent - 1 - bits)
            partial = ((addends / step).trunc() * step).sum(-1, keepdim=True)
        total = total + partial[..., 0].float()
    return total


@pytest.mark.parametrize("bits, width", [(25, 16), (24, 8)])
@pytest.mark.parametrize("spread", [torch.clone, torch.abs])
def test_tensor_cores_that_truncate_are_clean(judge, bits, width, spread):
    x, w = (spread(factor[:24]) for factor in factors(F16, 2048).values())
    y = on_tensor_cores(x, w, bits, width, 2048)
    assert judge(LINEAR, {"x": x.float(), "w": w.float()}, y)["verdict"] == "ok"


@pytest.mark.parametrize("spread", [torch.clone, torch.abs])
def test_fp8_sums_are_clean_in_short_runs_and_imprecise_in_long_ones(judge, spread):
    x, w = (spread(torch.randn(32, 4096) * 20).to(FP8) for _ in range(2))
    nodes = """%a = aten.to.dtype(%x, dtype=f32)  %b = aten.to.dtype(%w, dtype=f32)
               %y = aten.linear.default(%a, %b)"""
    inputs = {"x": x, "w": w}
    promoted = on_tensor_cores(x, w, 13, 32, 128)
    assert needs(judge(nodes, inputs, promoted), "fp8_sum")
    assert is_wrong(judge(nodes, inputs, promoted * 1.01))
    assert is_wrong(judge(nodes, inputs, on_tensor_cores(x[:, :-32], w[:, :-32], 13, 32, 128)))
    fast = judge(nodes, inputs, on_tensor_cores(x, w, 13, 32, 4096))
    assert fast["verdict"] == "imprecise" and "use_fast_accum" in fast["cause"]["text"]
    assert judge(LINEAR, {"x": x.float(), "w": w.float()}, promoted)["verdict"] != "ok"


@pytest.mark.parametrize("op, sign", [("add", 1), ("sub", -1)])
def test_a_product_may_be_fused_though_it_is_handed_out(judge, op, sign):
    a, b, c = torch.randn(3, 20000)
    fused = (a.double() * b + sign * c).float()
    total = f"%y = aten.{op}.Tensor(%p, %c)"
    nodes, inputs = f"%p = aten.mul.Tensor(%a, %b)  {total}", {"a": a, "b": b, "c": c}
    assert needs(judge(nodes, inputs, a * b + sign * c, p=a * b))
    assert needs(judge(nodes, inputs, fused, p=a * b), "fused_product")
    assert judge(nodes, inputs, fused + 1e-6, p=a * b)["verdict"] != "ok"
    assert judge(total, {"p": a * b, "c": c}, fused)["verdict"] != "ok"


@pytest.mark.parametrize("dtype", [BF16, F16])
@pytest.mark.parametrize("stored", ["deviation", "variance"])
def test_a_norm_may_store_its_statistics(judge, dtype, stored):
    x, gain, bias = (torch.randn(2, 16, 256) + 5).to(dtype), *torch.randn(2, 16, 1).to(dtype)

    def norm(correction=0):
        groups = x.float().view(2, 4, -1)
        variance, mean = torch.var_mean(groups, -1, correction=correction, keepdim=True)
        variance = variance.to(dtype).float() if stored == "variance" else variance
        scale = (variance + 1e-5).rsqrt()
        scale = scale.to(dtype) if stored == "deviation" else scale
        return (((groups - mean.to(dtype)) * scale).view(x.shape) * gain + bias).to(dtype)

    nodes = "%y = aten.group_norm.default(%x, 4, %g, %b)"
    inputs = {"x": x, "g": gain[:, 0], "b": bias[:, 0]}
    assert needs(judge(nodes, inputs, norm()), f"stored_{stored}")
    assert judge(nodes, inputs, norm(correction=16))["verdict"] != "ok"
    assert judge(nodes, inputs, (norm().float() * 1.01).to(dtype))["verdict"] != "ok"


def test_a_sine_that_rounds_its_angle_in_turns_is_imprecise(judge):
    x, nodes = torch.randn(4000) * 30, "%y = aten.sin.default(%x)"
    turns = x * (1 / math.tau)
    value = judge(nodes, {"x": x}, (turns.double() * math.tau).sin().float())
    assert value["verdict"] == "imprecise" and "__sinf" in value["cause"]["text"]
    assert judge(nodes, {"x": x}, (x * 1.00001).sin())["cause"] is None
