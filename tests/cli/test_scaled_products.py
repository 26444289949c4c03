"""The forms of _scaled_mm that no recording has, against products of dequantised factors."""

import pytest
import torch
from harness import check, irlens, refusal, verdicts
from torch_cases import run, save

# PyTorch's test package freezes its switches when it is imported, and other tests set them.
with torch.backends.__allow_nonbracketed_mutation():
    from torch.testing._internal.common_quantized import to_blocked

ROWS, INNER, COLUMNS = 130, 160, 48  # two tiles of scales each way, with the last ones part full
MX_CALLS = {
    "by type": "_scaled_mm(%a, %b, %scale_a, %scale_b, out_dtype=bf16)",
    "by recipe": "_scaled_mm_v2(%a, %b, [%scale_a], recipe_a=[3], swizzle_a=[1], "
    "scale_b=[%scale_b], recipe_b=[3], swizzle_b=[1], out_dtype=bf16)",
}
TYPES = {torch.float8_e4m3fn: "f8e4m3fn", torch.float8_e8m0fnu: "f8e8m0", torch.float32: "f32"}


def model_of(call, inputs, folder):
    lines = [f"input %{n}: {TYPES[x.dtype]}{list(x.shape)}" for n, x in inputs.items()]
    body = "\n".join([*lines, f"%y = aten.{call}", "output %y"])
    (folder / "model.irl").write_text(f"irlens 1 fx\ngraph main {{\n{body}\n}}\n")
    return folder / "model.irl"


def microscaled(layout):
    """The inputs, with their scales in this layout, and the product."""
    torch.manual_seed(0)
    codes = [torch.randn(count, INNER).to(torch.float8_e4m3fn) for count in (ROWS, COLUMNS)]
    scales = [2.0 ** torch.randint(-3, 4, (count, INNER // 32)) for count in (ROWS, COLUMNS)]
    a, b = (x.double() * s.repeat_interleave(32, 1) for x, s in zip(codes, scales, strict=True))
    stored = [layout(s.to(torch.float8_e8m0fnu)) for s in scales]
    inputs = {"a": codes[0], "b": codes[1].T, "scale_a": stored[0], "scale_b": stored[1]}
    return inputs, (a @ b.T).bfloat16()


@pytest.mark.parametrize("call", MX_CALLS)
def test_mx_scales_lie_as_pytorch_swizzles_them(call, tmp_path):
    inputs, y = microscaled(to_blocked)
    model = model_of(MX_CALLS[call], inputs, tmp_path)
    torch.testing.assert_close(run(model, inputs, tmp_path)["y"], y)
    check(model, save(inputs | {"y": y}, tmp_path / "right.safetensors"), status=0)
    inputs["scale_a"] = inputs["scale_a"].view(torch.uint8).roll(1).view(torch.float8_e8m0fnu)
    report = check(model, save(inputs | {"y": y}, tmp_path / "moved.safetensors"))
    assert verdicts(report) == {"y": "wrong"}


def test_a_recipe_may_say_that_mx_scales_are_not_swizzled(tmp_path):
    inputs, y = microscaled(lambda scales: scales)
    model = model_of(MX_CALLS["by recipe"].replace("=[1]", "=[0]"), inputs, tmp_path)
    torch.testing.assert_close(run(model, inputs, tmp_path)["y"], y)


@pytest.mark.parametrize("inner", [96, 128, 272])
def test_the_last_block_may_be_short_and_may_be_the_only_one(inner, tmp_path):
    torch.manual_seed(0)
    runs = -(-inner // 128)
    a, b = (torch.randn(shape).to(torch.float8_e4m3fn) for shape in ((5, inner), (inner, 144)))
    inputs = {"a": a, "b": b, "scale_a": torch.rand(5, runs), "scale_b": torch.rand(runs, 2)}
    by_run = inputs["scale_a"].repeat_interleave(128, 1)[:, :inner]
    by_block = inputs["scale_b"].kron(torch.ones(128, 128))[:inner, :144]
    model = model_of("_scaled_mm(%a, %b, %scale_a, %scale_b, out_dtype=f32)", inputs, tmp_path)
    y = (a.double() * by_run) @ (b.double() * by_block)
    torch.testing.assert_close(run(model, inputs, tmp_path)["y"], y.float())


@pytest.mark.parametrize(
    ("layout", "call", "words"),
    [
        (torch.flatten, MX_CALLS["by type"], "do not fill whole tiles"),
        (to_blocked, MX_CALLS["by recipe"].replace("=[1]", "=[0]"), "one entry for each block"),
        (to_blocked, MX_CALLS["by recipe"].replace("=[3]", "=[2]"), "recipe of scales is not"),
        (to_blocked, MX_CALLS["by recipe"].replace("=[3]", "=[-1]"), "recipe of scales is not"),
        (to_blocked, MX_CALLS["by type"].replace("%b", "%a"), "scales do not fill"),
    ],
)
def test_scales_that_do_not_fit_are_refused(layout, call, words, tmp_path):
    model = model_of(call, microscaled(layout)[0], tmp_path)
    assert words in refusal("run", model, "-o", tmp_path / "y.safetensors")


def test_fp4_is_refused_and_is_no_fault_of_the_graph(tmp_path):
    model = model_of(MX_CALLS["by type"], microscaled(to_blocked)[0], tmp_path)
    model.write_text(model.read_text().replace("f8e4m3fn", "f4e2m1"))
    assert "only FP8 codes" in refusal("run", model, "-o", tmp_path / "y.safetensors")
    assert "0 errors" in irlens("lint", model, status=None).stdout


def test_its_type_is_inferred_with_any_number_of_rows(tmp_path):
    model = model_of(MX_CALLS["by type"], microscaled(to_blocked)[0], tmp_path)
    model.write_text(model.read_text().replace(f"[{ROWS},", "[tokens,"))
    assert f"%y: bf16[tokens,{COLUMNS}]" in irlens("opt", model, "--passes", "infer-shapes").stdout
