"""The passes on ONNX graphs, against ONNX Runtime's results, and where they must not apply."""

import re

import numpy as np
import onnx
import onnxruntime
import pytest
from harness import irlens, refusal
from onnx import numpy_helper

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype("f4")


def floats(**numbers):
    return {name: np.array(number, "f4") for name, number in numbers.items()}


def integers(**lists):
    return {name: np.array(items, "i8") for name, items in lists.items()}


def statistics(count):
    return {f"{name}{count}": abs(normal(count)) + 0.1 for name in ("g", "s", "m", "v")}


# A graph gets those of these that it names.
WEIGHTS = {
    **floats(zero=0, one=1, two=2, three=3, half=0.5, eps=0.01, near_half=0.501),
    **floats(root2=2**0.5, cubic=0.044715, slope=(2 / np.pi) ** 0.5, one_3d=[[[1]]]),
    **floats(blind=[[0] * 5, [0] * 5, [-np.inf] * 5], huge=[1e30] * 4),
    **integers(last=[-1], first=[0], second=[1], to_6x4=[6, 4], to_0x2x2=[0, 2, 2]),
    **statistics(4),
    **statistics(6),
    **{"w": normal(4, 4), "b": normal(4), "gain": normal(4), "rows": normal(3, 1)},
    **{"kernel": normal(4, 4, 2), "grouped": normal(4, 3, 2), "mask": normal(3, 5)},
}


def build(folder, signature, body, opset=20, functions=""):
    imports = f'"" : {opset}' + (', "local" : 1' if functions else "")
    model = onnx.parser.parse_model(
        f"<ir_version: 10, opset_import: [{imports}]> g {signature} {{ {body} }} {functions}"
    )
    for name in sorted(WEIGHTS.keys() & set(re.findall(r"\w+", body))):
        model.graph.initializer.append(numpy_helper.from_array(WEIGHTS[name], name))
    onnx.save(model, folder / "in.onnx")
    return folder / "in.onnx"


def results(path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session, random = onnxruntime.InferenceSession(path, options), np.random.default_rng(1)
    inputs = {
        x.name: random.normal(size=[n if isinstance(n, int) else 2 for n in x.shape]).astype("f4")
        for x in session.get_inputs()
    }
    names = [y.name for y in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def rewritten(model, passes, tolerance=2e-5):
    """The operators that are left, once the result is known to be valid and to compute the same."""
    path = model.with_name("out.onnx")
    irlens("opt", model, "--passes", passes, "-o", path)
    onnx.checker.check_model(path, full_check=True)
    expected, actual = results(model), results(path)
    assert actual.keys() == expected.keys()
    for name, y in expected.items():
        np.testing.assert_allclose(actual[name], y, tolerance, tolerance, strict=True)
    return " ".join(node.op_type for node in onnx.load(path).graph.node)


X = "(float[2,3,4] x) => (float[2,3,4] y)"
SYMBOLIC = "(float[n,t,4] x) => (float[n,t,4] y)"
MATRIX = "(float[4,4] x) => (float[4,4] y)"
SIGNAL = "(float[2,4,5] x) => (float[2,?,?] y)"
HEADS = "(float[n,2,3,4] q, float[n,2,5,4] k, float[n,2,5,4] v) => (float[n,2,3,4] y)"

ERF = "a = Div(x, root2) e = Erf(a) p = Add(e, one) h = Mul(half, x) y = Mul(p, h)"
TANH = """c = Pow(x, three) d = Mul(c, cubic) u = Add(x, d) a = Mul(slope, u) e = Tanh(a)
    p = Add(one, e) h = Mul(x, p) y = Mul(h, half)"""
LAYER = """c = ReduceMean(x, last) d = Sub(x, c) p = Pow(d, two) u = ReduceMean(p, last)
    a = Add(u, eps) r = Sqrt(a) z = Div(d, r) h = Mul(z, gain) y = Add(h, b)"""
OLD_LAYER = re.sub(r"ReduceMean\((\w), last\)", r"ReduceMean<axes=[-1]>(\1)", LAYER)
RMS = """p = Mul(x, x) u = ReduceMean(p, last) a = Add(eps, u) r = Sqrt(a) i = Reciprocal(r)
    z = Mul(x, i) y = Mul(gain, z)"""
RESIDUAL = "j = Neg(x) e = Relu(x) f = Add(e, j) " + re.sub(r"\bx\b", "f", RMS).replace(
    "y =", "o ="
)
LINEAR = "p = MatMul(x, w) y = Add(b, p)"
CONV = "c = Conv(x, kernel, b) y = BatchNormalization<epsilon=0.5>(c, g4, s4, m4, v4)"
ATTENTION = """t = Transpose<perm=[0,1,3,2]>(k) d = MatMul(q, t) e = Div(d, three)
    l = Add(e, mask) p = Softmax<axis=-1>(l) y = MatMul(p, v)"""
GUARDED = ATTENTION.replace("y = MatMul(p,", "i = IsNaN(p) u = Where(i, zero, p) y = MatMul(u,")
MASKING = "Shape Gather Concat Expand"
JOINED = "Transpose Reshape MultiHeadAttention Reshape Transpose"


def also_giving(signature, result):
    return f"{signature[:-1]}, {result})"


REWRITES = {
    "gelu by erf": ("fuse-gelu", X, ERF, 20, "Gelu"),
    "gelu by tanh": ("fuse-gelu", X, TANH, 20, "Gelu"),
    "gelu in an old opset": ("fuse-gelu", X, TANH, 13, "FastGelu"),
    "layer norm": ("fuse-norm", SYMBOLIC, LAYER, 18, "LayerNormalization"),
    "layer norm in an old opset": (
        "fuse-norm", SYMBOLIC, OLD_LAYER, 13, "Shape Expand SkipLayerNormalization"),
    "a bias for each row stays outside": (
        "fuse-norm", X, LAYER.replace("h, b", "h, rows"), 18, "LayerNormalization Add"),
    "rms norm": ("fuse-norm", X, RMS, 23, "RMSNormalization"),
    "rms norm of a sum that is used later": (
        "fuse-norm", X, RESIDUAL + " y = Add(o, f)", 20,
        "Neg Relu SkipSimplifiedLayerNormalization Add"),
    "rms norm of a sum that is used earlier": (
        "fuse-norm", X, RESIDUAL.replace("p =", "n = Abs(f) p =") + " y = Add(o, n)", 20,
        "Neg Relu Add Abs Shape Expand SkipSimplifiedLayerNormalization Add"),
    "linear": ("fuse-linear", MATRIX, LINEAR, 13, "Gemm"),
    "linear of three axes": ("fuse-linear", X, LINEAR, 13, "Reshape Gemm Reshape"),
    "gemm keeps alpha and drops beta": (
        "fuse-linear", MATRIX, "p = Gemm<alpha=2.0, beta=3.0, transA=1>(x, w) y = Add(p, b)", 13,
        "Gemm"),
    "conv": ("fuse-conv-bn", SIGNAL, CONV, 15, "Conv"),
    "grouped transposed conv": (
        "fuse-conv-bn", SIGNAL,
        "c = ConvTranspose<group=2>(x, grouped) y = BatchNormalization(c, g6, s6, m6, v6)", 15,
        "ConvTranspose"),
    "convs that share a weight and a bias": (
        "fuse-conv-bn", also_giving(SIGNAL, "float[2,4,4] z"), CONV + " z = Conv(x, kernel, b)", 15,
        "Conv Conv"),
    "attention": ("fuse-attention", HEADS, ATTENTION, 23, f"{MASKING} Attention"),
    "attention in an old opset": (
        "fuse-attention", HEADS, GUARDED, 14, f"{MASKING} {JOINED}"),
    "attention with no mask": (
        "fuse-attention", HEADS, ATTENTION.replace("l = Add(e, mask)", "").replace("(l)", "(e)"),
        14, JOINED),
    "attention with a query that sees no key": (
        "fuse-attention", HEADS, GUARDED.replace("mask", "blind"), 20,
        f"{MASKING} ReduceMax Greater Where {JOINED} Where"),
    "the known part of a shape": (
        "simplify", "(float[n,t,4] x) => (int64[1] y, int64[1] z)",
        "s = Shape(x) y = Gather(s, last) z = Slice(s, first, second)", 13, "Shape Constant Slice"),
    "idle nodes": (
        "simplify", X,
        "a = Identity(x) c = Cast<to=1>(a) d = Dropout(c) e = Mul(d, one) y = Neg(e)", 13, "Neg"),
    "casts through a wider dtype": (
        "simplify", X, "a = Cast<to=11>(x) c = Cast<to=1>(a) y = Neg(c)", 13, "Neg"),
    "a zero in the second reshape": (
        "simplify", "(float[2,3,4] x) => (float[6,2,2] y)",
        "a = Reshape(x, to_6x4) y = Reshape(a, to_0x2x2)", 13, "Reshape"),
    "transposes": (
        "simplify", "(float[2,3,4] x) => (float[3,2,4] y)",
        "a = Transpose<perm=[1,2,0]>(x) y = Transpose<perm=[0,2,1]>(a)", 13, "Transpose"),
    "gemm written out": (
        "decompose", MATRIX, "y = Gemm<alpha=2.0, beta=3.0, transA=1, transB=1>(x, w, b)", 13,
        "Transpose Transpose MatMul Mul Mul Add"),
    "causal attention written out": (
        "decompose", HEADS, "y = Attention<is_causal=1>(q, k, v)", 23,
        "Mul Transpose MatMul Add Softmax MatMul"),
    "a branch on a constant": (
        "inline", X,
        """c = Constant<value=bool{0}>()
        y = If(c) <then_branch=a () => (float[2,3,4] o) {o = Neg(x)},
        else_branch=e () => (float[2,3,4] o) {t = Abs(x) o = Sqrt(t)}>""", 13, "Constant Abs Sqrt"),
}  # fmt: skip

NEAR_MISSES = {
    "gelu with another constant": ("fuse-gelu", X, ERF.replace("half", "near_half")),
    "gelu of two values": ("fuse-gelu", X, "n = Neg(x) " + ERF.replace("half, x", "half, n")),
    "gelu whose erf is an output": ("fuse-gelu", also_giving(X, "float[2,3,4] e"), ERF),
    "gelu with an overridable constant": ("fuse-gelu", X.replace("x)", "x, float half)"), ERF),
    "gelu with a constant that adds an axis": (
        "fuse-gelu", "(float[4] x) => (float[1,1,4] y)", ERF.replace("one", "one_3d")),
    "norm over the first axis": ("fuse-norm", X, LAYER.replace("last", "first")),
    "norm whose mean drops its axis": (
        "fuse-norm", MATRIX, RMS.replace("ReduceMean", "ReduceMean<keepdims=0>")),
    "norm with epsilon outside the root": (
        "fuse-norm", X, RMS.replace("a = Add(eps, u) r = Sqrt(a)", "a = Sqrt(u) r = Add(a, eps)")),
    "a bias for each row": ("fuse-linear", X, LINEAR.replace("(b,", "(rows,")),
    "a product that is an output": ("fuse-linear", also_giving(X, "float[2,3,4] p"), LINEAR),
    "a product with two symbolic sizes": ("fuse-linear", SYMBOLIC, LINEAR),
    "gemm that has a bias": ("fuse-linear", MATRIX, "p = Gemm(x, w, b) y = Add(p, b)"),
    "conv that is an output": ("fuse-conv-bn", also_giving(SIGNAL, "float[2,4,4] c"), CONV),
    "conv with an overridable weight": (
        "fuse-conv-bn", SIGNAL.replace("x)", "x, float[4,4,2] kernel)"), CONV),
    "norm in training": (
        "fuse-conv-bn", SIGNAL,
        CONV.replace("y =", "y, i, j =").replace("<", "<training_mode=1, ")),
    "softmax over the queries": ("fuse-attention", HEADS, ATTENTION.replace("axis=-1", "axis=2")),
    "keys that the heads share": (
        "fuse-attention", HEADS.replace("2,5,4] k", "1,5,4] k"), ATTENTION),
    "casts through a narrower dtype": (
        "simplify", X, "a = Cast<to=10>(x) c = Cast<to=1>(a) y = Neg(c)"),
    "a square transpose": ("simplify", MATRIX, "a = Transpose(x) y = Neg(a)"),
    "an identity that names an output": ("simplify", X, "y = Identity(x)"),
}  # fmt: skip


@pytest.mark.parametrize("case", REWRITES)
def test_a_rewrite_keeps_the_results(case, tmp_path):
    passes, signature, body, opset, expected = REWRITES[case]
    model = build(tmp_path, signature, body, opset)
    assert rewritten(model, passes) == expected
    if passes.startswith("fuse-"):
        assert not re.search("Gelu|Norm|Attention|Gemm", rewritten(model, f"{passes},decompose"))


@pytest.mark.parametrize("case", NEAR_MISSES)
def test_a_near_miss_is_left_alone(case, tmp_path):
    passes, signature, body = NEAR_MISSES[case]
    model = build(tmp_path, signature, body)
    irlens("opt", model, "--passes", passes, "-o", tmp_path / "out.onnx")
    before, after = (onnx.load(path).graph.node for path in (model, tmp_path / "out.onnx"))
    assert [(n.op_type, n.input) for n in after] == [(n.op_type, n.input) for n in before]


FUNCTIONS = """
<domain: "local", opset_import: ["" : 20]> Leak <slope: float = 0.25> (a) => (r) {
    t = Neg(a) r = LeakyRelu<alpha: float = @slope>(t) }
<domain: "local", opset_import: ["" : 20, "local" : 1]> Twice <outer> (a) => (r) {
    t = local.Leak<slope: float = @outer>(a) r = local.Leak(t) }
"""


def test_nested_functions_are_inlined_with_their_attributes(tmp_path):
    body = "t = local.Twice<outer=0.5>(x) y = local.Twice<outer=3.0>(t)"
    model = build(tmp_path, X, body, functions=FUNCTIONS)
    assert rewritten(model, "inline") == " ".join(["Neg LeakyRelu"] * 4)
    assert not onnx.load(tmp_path / "out.onnx").functions


def test_a_function_that_calls_itself_is_refused(tmp_path):
    endless = '<domain: "local", opset_import: ["local" : 1]> F (a) => (r) { r = local.F(a) }'
    model = build(tmp_path, X, "y = local.F(x)", functions=endless)
    assert "calls itself" in refusal("opt", model, "--passes", "inline")


@pytest.mark.parametrize(
    "options, expected",
    [
        ("to=f16", "Cast MatMul Add Cast Softmax Cast"),
        ("keep={nothing,p},to=f16", "MatMul Cast Add Softmax Cast"),
        ("keep=p,*.Softmax", "MatMul Cast Add Cast Softmax"),
    ],
)
def test_precision_is_converted_but_for_what_is_kept(options, expected, tmp_path):
    body = LINEAR.replace("y =", "z =") + " y = Softmax(z)"
    model = build(tmp_path, also_giving(X, "float[2,3,4] z") if options == "to=f16" else X, body)
    assert rewritten(model, f"convert-precision{{{options}}}", 5e-3) == expected


def test_an_operator_that_lacks_bf16_stays_f32(tmp_path):
    model, out = build(tmp_path, SIGNAL, CONV), tmp_path / "out.onnx"
    irlens("opt", model, "--passes", "convert-precision{to=bf16}", "-o", out)
    onnx.checker.check_model(out, full_check=True)
    dtypes = {weight.name: weight.data_type for weight in onnx.load(out).graph.initializer}
    assert (dtypes["kernel"], dtypes["g4"]) == (onnx.TensorProto.FLOAT, onnx.TensorProto.BFLOAT16)


def test_a_weight_past_the_narrow_range_is_clamped_with_a_warning(tmp_path):
    done = irlens("opt", build(tmp_path, X, "y = Min(x, huge)"), "--passes", "convert-precision")
    assert "%huge has 4 elements too large for f16" in done.stderr and "inf" not in done.stdout


@pytest.mark.parametrize(
    "passes, cause",
    [
        ("convert-precision{to=f8}", "must be f16 or bf16"),
        ("convert-precision{kep=x}", "no option 'kep'"),
        ("convert-precision{keep='{a'}", "do not close"),
        ("set-shapes", "needs sizes"),
        ("set-shapes{x=2xq}", "must be a size"),
        ("set-shapes{x=2x3x5}", "cannot be [2,3,5]"),
        ("set-shapes{batch=2}", "no size named 'batch'"),
    ],
)
def test_a_bad_option_is_refused(passes, cause, tmp_path):
    assert cause in refusal("opt", build(tmp_path, SYMBOLIC, ERF), "--passes", passes)
