"""What a capture says of TF32 and of its sums, and that the judge believes it both ways."""

import contextlib

import numpy as np
import pytest
import torch
from capture_folders import metadata
from graphs import write_graph
from harness import ROOT, check, irlens, verdicts
from safetensors.torch import load_file, save_file
from settings_cases import as_if_on_a_gpu, attention_reduction, make, switched

import irlens as package
from irlens.torch_settings import torch_metadata

pytestmark = pytest.mark.filterwarnings("ignore:The tensor attributes")
MATMUL, CUDNN, ONEDNN = torch.backends.cuda.matmul, torch.backends.cudnn, torch.backends.mkldnn
USUAL = {"tf32_convolution", "tf32_recurrent", "f16_reduction", "bf16_reduction"}


def switched_on(device):
    return {key for key, text in torch_metadata(device).items() if text == "true"}


@contextlib.contextmanager
def matmul_precision(name):
    with (
        switched(MATMUL, "fp32_precision", "none"),
        switched(ONEDNN.matmul, "fp32_precision", "none"),
    ):
        torch.set_float32_matmul_precision(name)
        try:
            yield
        finally:
            torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize(
    "setting, changed",
    [
        (contextlib.nullcontext, set()),
        (lambda: matmul_precision("high"), {"tf32_matmul"}),
        (lambda: matmul_precision("medium"), {"tf32_matmul"}),
        (lambda: switched(CUDNN, "allow_tf32", False), {"tf32_convolution", "tf32_recurrent"}),
        (lambda: switched(CUDNN, "enabled", False), {"tf32_convolution", "tf32_recurrent"}),
        (lambda: switched(CUDNN.rnn, "fp32_precision", "ieee"), {"tf32_recurrent"}),
        (lambda: switched(CUDNN.conv, "fp32_precision", "ieee"), {"tf32_convolution"}),
        (
            lambda: switched(MATMUL, "allow_bf16_reduced_precision_reduction", False),
            {"bf16_reduction"},
        ),
        (
            lambda: switched(MATMUL, "allow_fp16_reduced_precision_reduction", False),
            {"f16_reduction"},
        ),
        (lambda: switched(MATMUL, "allow_fp16_accumulation", True), {"f16_accumulation"}),
        (attention_reduction, {"attention_reduction"}),
    ],
)
def test_each_of_pytorchs_switches_is_recorded(setting, changed):
    with as_if_on_a_gpu(), setting():
        assert switched_on("cuda") == USUAL ^ changed


def test_a_switch_that_can_have_no_effect_is_off(monkeypatch):
    assert switched_on("cpu") == set()
    with as_if_on_a_gpu((7, 5)):
        assert switched_on("cuda") == {"f16_reduction", "bf16_reduction"}
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    with as_if_on_a_gpu():
        assert switched_on("cuda") == {"f16_reduction", "bf16_reduction"}


@pytest.mark.skipif(not torch.ops.mkldnn._is_mkldnn_bf16_supported(), reason="this CPU has no bf16")
def test_onednns_switches_are_recorded():
    with matmul_precision("medium"):
        assert switched_on("cpu") == {"bf16_matmul", "bf16_convolution", "bf16_recurrent"}
    with switched(ONEDNN.conv, "fp32_precision", "bf16"):
        assert switched_on("cpu") == {"bf16_convolution"}
        assert torch_metadata("cpu")["bf16_recurrent"] == "false"


def normal(*shape, dtype=torch.float32):
    return torch.from_numpy(np.random.RandomState(sum(shape)).standard_normal(shape)).to(dtype)


def tf32(x):
    return ((x.float().view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32).double()


def bf16(x):
    return x.bfloat16().double()


@pytest.fixture
def judge(tmp_path):
    def run(body, tensors, **settings):
        stated = {key: str(is_on).lower() for key, is_on in settings.items()}
        save_file(
            {k: t.contiguous() for k, t in tensors.items()}, tmp_path / "c.safetensors", stated
        )
        return check(write_graph(tmp_path, body, "fx"), tmp_path / "c.safetensors")

    return run


PRODUCTS = """
input %x: f32[1,48,48] input %w: f32[48,48] input %k: f32[48,48,1] input %h: f32[1,48,48]
%matmul: f32[1,48,48] = aten.linear(%x, %w)
%convolution: f32[1,48,48] = aten.conv1d(%x, %k)
%recurrent: f32[1,48,48], %last = aten.rnn_relu.input(%x, %h, [%w, %w], has_biases=false)
in rnn (GRU)
%unrolled: f32[1,48,48] = aten.linear(%h, %w)
output %matmul output %convolution output %recurrent output %unrolled
"""


def products(cut):
    x, w, h = normal(1, 48, 48), normal(48, 48), normal(1, 48, 48).flip(1)
    of_x, of_h = cut(x) @ cut(w).T, cut(h) @ cut(w).T
    results = {"matmul": of_x, "convolution": cut(w) @ cut(x), "unrolled": of_h}
    results["recurrent"] = (of_x + of_h).relu()
    return {"x": x, "w": w, "k": w[..., None].clone(), "h": h} | {
        k: t.float() for k, t in results.items()
    }


@pytest.mark.parametrize("cut", [tf32, bf16])
@pytest.mark.parametrize("kind", ["matmul", "convolution", "recurrent"])
def test_narrow_operands_are_allowed_in_just_the_kind_that_is_on(judge, cut, kind):
    kinds = {"matmul", "convolution", "recurrent"}
    settings = {f"{cut.__name__}_{each}": each == kind for each in kinds}
    found = set(verdicts(judge(PRODUCTS, products(cut), **settings)))
    assert found == (kinds - {kind}) | (set() if kind == "recurrent" else {"unrolled"})


def test_a_capture_with_no_word_of_recurrent_layers_has_cudnns_one_switch(judge):
    report = judge(PRODUCTS, products(tf32), tf32_matmul=False, tf32_convolution=True)
    assert verdicts(report) == {"matmul": "imprecise"}
    assert report["settings"] == "TF32 is allowed in convolutions and recurrent layers"


def test_tf32_excuses_no_more_than_its_own_error(judge):
    assert len(verdicts(judge(PRODUCTS, products(bf16), tf32_matmul=True))) == 4
    tensors = products(tf32)
    tensors["recurrent"] *= 1.005
    assert verdicts(judge(PRODUCTS, tensors, tf32_matmul=True)) == {"recurrent": "wrong"}


def test_tf32_is_for_f32_alone(judge):
    body = "input %x: f64[48,48] %y: f64[48,48] = aten.mm(%x, %x) output %y"
    x = normal(48, 48, dtype=torch.float64)
    assert verdicts(judge(body, {"x": x, "y": tf32(x) @ tf32(x)}, tf32_matmul=True))


SUMS = """input %x: T[64,1024] input %w: T[1024,64]
          %product: T[64,64] = aten.mm(%x, %w) %total: T[64] = aten.sum.dim_IntList(%x, [1])
          output %product output %total"""


def sums(dtype, parts):
    """The running totals are kept in the dtype."""
    x, w = normal(64, 1024, dtype=dtype), normal(1024, 64, dtype=dtype).flip(0)
    product = sum(
        (a.double() @ b.double()).to(dtype)
        for a, b in zip(x.chunk(parts, 1), w.chunk(parts), strict=True)
    )
    return {"x": x, "w": w, "product": product, "total": x.double().sum(1).to(dtype)}


def test_an_f16_accumulator_is_allowed_in_f16_products_alone(judge):
    half, body = sums(torch.float16, 512), SUMS.replace("T[", "f16[")
    assert list(verdicts(judge(body, half))) == ["product"]
    assert verdicts(judge(body, half, f16_accumulation=True)) == {}
    half["total"] = sum(half["x"].unbind(1))
    half["product"] *= 1.02
    assert list(verdicts(judge(body, half, f16_accumulation=True))) == ["product", "total"]
    brain, body = sums(torch.bfloat16, 512), SUMS.replace("T[", "bf16[")
    assert list(verdicts(judge(body, brain, f16_accumulation=True))) == ["product"]


@pytest.mark.parametrize("name, dtype", [("f16", torch.float16), ("bf16", torch.bfloat16)])
def test_a_split_sum_is_ruled_out_where_the_capture_says_so(judge, name, dtype):
    tensors, body = sums(dtype, 4), SUMS.replace("T[", f"{name}[")
    for settings in {}, {"f16_reduction": name == "f16", "bf16_reduction": name == "bf16"}:
        assert judge(body, tensors, **settings)["values"]["product"]["terms"] == ["split_sum"]
    assert list(verdicts(judge(body, tensors, **{f"{name}_reduction": False}))) == ["product"]


def test_attention_may_keep_its_scores_in_16_bits_only_if_that_is_on(tmp_path):
    model, x = make("attention", torch.bfloat16)
    torch.export.save(torch.export.export(model, (x,)), graph := tmp_path / "m.pt2")
    with attention_reduction(), package.capture(model, run := tmp_path / "run"):
        model(x)
    check(graph, run, status=0)
    stated = metadata(run) | {"attention_reduction": "false"}
    save_file(load_file(run / "000.safetensors"), tmp_path / "off.safetensors", stated)
    check(graph, tmp_path / "off.safetensors", status=1)


def test_an_extracted_case_keeps_the_settings(judge, tmp_path):
    judge(SUMS.replace("T[", "f16["), sums(torch.float16, 512), f16_accumulation=True)
    (graph,), capture = tmp_path.glob("*.ir*"), tmp_path / "c.safetensors"
    irlens("extract", graph, "product", "--capture", capture, "-o", tmp_path / "case")
    assert "may accumulate in f16" in irlens("check", tmp_path / "case").stdout


CUDNN_LAYER = """
input %x: f32[4,20,32]  input %weight_ih: f32[{rows},32]  input %weight_hh: f32[{rows},64]
input %bias_ih: f32[{rows}]  input %bias_hh: f32[{rows}]
%zeros: f32[1,4,64] = aten.zeros([1, 4, 64])
%states, {results} = aten.{kind}.input(
    %x, {start}, [%weight_ih, %weight_hh, %bias_ih, %bias_hh], batch_first=true)
output %hidden
"""


@pytest.mark.parametrize(
    "kind, rows, start, results",
    [("gru", 192, "%zeros", "%hidden"), ("lstm", 256, "[%zeros, %zeros]", "%hidden, %memory")],
)
def test_what_cudnn_gave_on_an_h100_needs_tf32(tmp_path, kind, rows, start, results):
    """With PyTorch's defaults, and captured before there was a key for recurrent layers."""
    body = CUDNN_LAYER.format(kind=kind, rows=rows, start=start, results=results)
    graph = write_graph(tmp_path, body, "fx")
    recorded = ROOT / f"tests/gpu/recorded/settings/cudnn-{kind}.safetensors"
    hidden = check(graph, recorded, status=0)["values"]["hidden"]
    assert hidden["score"] > 1 and 1e-3 < hidden["resolution"] < 1e-2  # so f32's would not do
