"""Faulty kernels in NumPy, each with its graph and what a report must say of it."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np
import torch
import torch.nn.functional as F
from graphs import F16, F32, normal

BF16 = ml_dtypes.bfloat16
TYPES = {"float32": "f32", "float16": "f16", "bfloat16": "bf16", "int8": "i8", "bool": "bool"}


@dataclass
class Fault:
    nodes: str  # the last makes %y
    inputs: dict
    y: np.ndarray
    cause: str
    says: str
    opset: int = 23

    def body(self):
        declared = (
            f"input %{name}: {TYPES[x.dtype.name]}[{','.join(map(str, x.shape))}]"
            for name, x in self.inputs.items()
        )
        return "\n".join([*declared, self.nodes, "output %y"])

    def tensors(self):
        return {**self.inputs, "y": self.y}


FAULTS = {}


def fault(make):
    FAULTS[make.__name__] = make
    return make


def by_torch(function, *operands, **options):
    return function(*map(torch.tensor, operands), **options).numpy()


def softmax(x, axis=-1):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def attend(q, k, v, seen=True, scale=None):
    scores = q @ k.swapaxes(-1, -2) * F32(scale or q.shape[-1] ** -0.5)
    return softmax(np.where(seen, scores, -np.inf)) @ v


def layer_norm(x, epsilon=1e-5, ddof=0):
    wide = x.astype(float)
    variance = wide.var(-1, keepdims=True, ddof=ddof)
    return ((wide - wide.mean(-1, keepdims=True)) / np.sqrt(variance + epsilon)).astype(x.dtype)


def norm(x, y, cause, says, op="LayerNormalization"):
    return Fault(
        f"%y = onnx.{op}(%x, %g)", {"x": x, "g": np.ones(x.shape[-1], x.dtype)}, y, cause, says
    )


def unary(op, x, y, cause, says, **more):
    return Fault(f"%y = onnx.{op}", {"x": x}, y, cause, says, **more)


# These first ones are of kinds that public bug reports describe.
@fault
def one_pass_variance():
    x = np.arange(80000, 80004, dtype=F32)[None]
    variance = (x * x).mean() - x.mean() ** 2
    return norm(x, (x - x.mean()) / np.sqrt(variance + F32(1e-5)), "precision", "E[x^2]")


@fault
def fused_norm_squares_overflow():
    x = np.array([[300, -300, 1, -1]], F16)
    return norm(x, x / np.sqrt((x * x).mean(dtype=F16)), "overflow", "zeros", "RMSNormalization")


@fault
def spelt_out_norm_squares_overflow():
    x = np.array([[300, -300, 1, -1]], F16)
    nodes = """%s = onnx.Mul(%x, %x) %m = onnx.ReduceMean(%s) %r = onnx.Sqrt(%m)
               %y = onnx.Div(%x, %r)"""
    return Fault(nodes, {"x": x}, x / np.sqrt((x * x).mean(dtype=F16)), "overflow", "wider dtype")


@fault
def epsilon_vanishes_in_f16():
    x = np.array([[0, 0, 0, 0], [1, 2, 2, 4]], F16)
    nodes = """weight %e: f32[] = 1e-12  weight %last: i64[1] = [1]
               %n = onnx.ReduceL2(%x, %last) %h = onnx.Cast(%e, to=10) %d = onnx.Add(%n, %h)
               %y = onnx.Div(%x, %d)"""
    y = x / (np.linalg.norm(x, axis=1, keepdims=True) + F16(1e-12))
    return Fault(nodes, {"x": x}, y, "overflow", "wider dtype")


@fault
def log_sum_exp_without_the_maximum():
    x = np.full((1, 32), 8, F16)
    y = np.log(np.exp(x).sum(keepdims=True, dtype=F16))
    return unary("ReduceLogSumExp(%x)", x, y, "overflow", "no maximum")


@fault
def lowest_f32_mask_in_f16():
    x, mask = normal(3, 8, dtype=F16), np.zeros((3, 8), F32)
    mask[0], mask[1, 4:] = np.finfo(F32).min, np.finfo(F32).min
    nodes = "%h = onnx.Cast(%m, to=10) %s = onnx.Add(%x, %h) %y = onnx.Softmax(%s)"
    y = softmax((x + mask.astype(F16)).astype(F32)).astype(F16)
    return Fault(nodes, {"x": x, "m": mask}, y, "overflow", "wider dtype")


@fault
def asymmetric_resize():
    x = normal(1, 1, 3, 6)
    y = np.array([np.interp(np.arange(12) / 2, np.arange(6), row) for row in x[0, 0]], F32)
    nodes = 'weight %s: f32[4] = [1.0, 1.0, 1.0, 2.0] %y = onnx.Resize(%x, none, %s, mode="linear")'
    return Fault(nodes, {"x": x}, y[None, None], "attribute", "asymmetric")


@fault
def pool_divides_by_the_whole_window():
    x = normal(1, 2, 5, 5)
    y = by_torch(F.avg_pool2d, x, kernel_size=2, ceil_mode=True, divisor_override=4)
    op = "AveragePool(%x, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1)"
    return unary(op, x, y, "attribute", "whole window")


@fault
def softmax_of_a_later_opset():
    x = normal(2, 3, 4)
    return unary("Softmax(%x, axis=1)", x, softmax(x, 1), "attribute", "opset 13", opset=11)


def quantise(x, codes, says):
    inputs = {"x": x, "s": np.array(0.25, F32), "z": np.array(0, np.int8)}
    return Fault(
        "%y = onnx.QuantizeLinear(%x, %s, %z)", inputs, codes.astype(np.int8), "rounding", says
    )


@fault
def quantiser_truncates():
    x = normal(40)
    return quantise(x, np.trunc(4 * x), "truncated")


@fault
def quantiser_rounds_ties_away():
    x = np.arange(-20, 20, dtype=F32) / 16
    return quantise(x, np.trunc(4 * x + np.copysign(0.5, x)), "away from zero")


@fault
def block_scales_transposed():
    codes, scales = (40 * normal(4, 48)).astype(np.int8), np.abs(normal(4, 3))
    y = codes * scales.reshape(3, 4).T.repeat(16, 1)
    nodes = "%y = onnx.DequantizeLinear(%x, %s, axis=1, block_size=16)"
    return Fault(nodes, {"x": codes, "s": scales}, y, "operand", "wrong order")


@fault
def rotary_pairs_interleaved():
    x, angles = normal(1, 2, 5, 8), normal(1, 5, 4)
    turned = (x[..., ::2] + 1j * x[..., 1::2]) * np.exp(1j * angles.astype(float))
    y = np.stack([turned.real, turned.imag], -1).reshape(x.shape).astype(F32)
    inputs = {"x": x, "c": np.cos(angles), "s": np.sin(angles)}
    return Fault("%y = onnx.RotaryEmbedding(%x, %c, %s)", inputs, y, "operand", "interleaved")


@fault
def grouped_heads_tiled():
    q, (k, v) = normal(1, 6, 5, 8), normal(2, 1, 2, 5, 8)
    y = attend(q, np.tile(k, (1, 3, 1, 1)), np.tile(v, (1, 3, 1, 1)))
    return Fault("%y = onnx.Attention(%q, %k, %v)", {"q": q, "k": k, "v": v}, y, "operand", "tiled")


@fault
def causal_mask_at_the_top_left():
    (q, k, v), (old_k, old_v) = normal(3, 1, 2, 3, 8), normal(2, 1, 2, 4, 8)
    y = attend(q, np.concat([old_k, k], 2), np.concat([old_v, v], 2), np.tri(3, 7, dtype=bool))
    nodes = "%y = onnx.Attention(%q, %k, %v, none, %pk, %pv, is_causal=1)"
    return Fault(
        nodes, {"q": q, "k": k, "v": v, "pk": old_k, "pv": old_v}, y, "operand", "top left"
    )


def tanh_by_exp(x):
    return (np.exp(2 * x) - 1) / (np.exp(2 * x) + 1)


@fault
def relu_hides_a_nan():
    x = 30 * normal(8, 32)
    nodes = "%t = onnx.Tanh(%x) %y = onnx.Relu(%t)"
    return Fault(nodes, {"x": x}, np.fmax(tanh_by_exp(x), 0), "overflow", "hides it")


@fault
def bf16_sum_is_truncated():
    a, b = normal(2, 64, 64, dtype=BF16)
    y = ((a.astype(F32) + b.astype(F32)).view(np.uint32) >> 16).astype(np.uint16).view(BF16)
    return Fault("%y = onnx.Add(%a, %b)", {"a": a, "b": b}, y, "rounding", "after 8 bits")


@fault
def bf16_sample_variance():
    x = normal(48, 200, dtype=BF16)
    return norm(x, layer_norm(x, ddof=1), "attribute", "n - 1")


@fault
def unusual_epsilon():
    x = normal(6, 40)
    return norm(x, layer_norm(x, 0.037), "attribute", "epsilon is 0.037")


@fault
def no_epsilon():
    x = normal(6, 40) / 100
    return norm(x, layer_norm(x, 0), "attribute", "epsilon is 0,")


@fault
def unusual_attention_scale():
    q, k, v = normal(3, 1, 2, 9, 16)
    inputs, y = {"q": q, "k": k, "v": v}, attend(q, k, v, scale=0.73)
    return Fault("%y = onnx.Attention(%q, %k, %v)", inputs, y, "attribute", "scaled by 0.73")


@fault
def unexpected_soft_cap():
    q, k, v = normal(3, 1, 2, 32, 16)
    y = softmax(50 * np.tanh(q @ k.swapaxes(-1, -2) / F32(4 * 50))) @ v
    inputs = {"q": q, "k": k, "v": v}
    return Fault("%y = onnx.Attention(%q, %k, %v)", inputs, y, "attribute", "soft cap of 50")


def product(compute, cause, says, depth=300):
    a, b = normal(24, depth), normal(depth, 40)
    return Fault("%y = onnx.MatMul(%a, %b)", {"a": a, "b": b}, compute(a, b), cause, says)


@fault
def long_inner_tail():
    return product(lambda a, b: a[:, :213] @ b[:213], "operand", "after 213 of its 300")


@fault
def weight_transposed():
    return product(lambda a, b: a @ b.T, "operand", "right factor", depth=40)


@fault
def int8_weights():
    def compute(a, b):
        scale = np.abs(b).max(0) / 127
        return a @ (np.rint(b / scale) * scale)

    return product(compute, "precision", "weights in int8, with a scale for each channel")


@fault
def fp8_operands():
    def narrow(x):
        return x.astype(ml_dtypes.float8_e4m3fn).astype(F32)

    return product(lambda a, b: narrow(a) @ narrow(b), "precision", "both operands in FP8 E4M3")


@fault
def filter_flipped():
    x, w = normal(1, 3, 8, 8), normal(4, 3, 3, 3)
    y = by_torch(F.conv2d, x, w[..., ::-1, ::-1].copy())
    return Fault("%y = onnx.Conv(%x, %w)", {"x": x, "w": w}, y, "operand", "flipped")


@fault
def spelt_out_gelu_fused_as_another():
    x = normal(8, 32)
    nodes = """weight %r: f32[] = 0.70710678  weight %h: f32[] = 0.5
               %z = onnx.Mul(%x, %r) %e = onnx.Erf(%z) %p = onnx.Mul(%e, %h) %g = onnx.Add(%p, %h)
               %y = onnx.Mul(%x, %g)"""
    y = by_torch(F.gelu, x, approximate="tanh")
    return Fault(nodes, {"x": x}, y, "approximation", "GELU by tanh, where")


@fault
def spelt_out_tanh_gelu_fused_as_erf():
    x = normal(8, 32)
    nodes = """weight %r: f32[] = 0.79788456  weight %h: f32[] = 0.5  weight %c: f32[] = 0.044715
               %s = onnx.Mul(%x, %x) %k = onnx.Mul(%s, %x) %l = onnx.Mul(%k, %c)
               %u = onnx.Add(%l, %x) %z = onnx.Mul(%u, %r) %e = onnx.Tanh(%z)
               %p = onnx.Mul(%e, %h) %g = onnx.Add(%p, %h) %y = onnx.Mul(%x, %g)"""
    return Fault(nodes, {"x": x}, by_torch(F.gelu, x), "approximation", "GELU by erf, where")


@fault
def residual_missing():
    a, b = normal(2, 6, 8)
    return Fault("%y = onnx.Add(%a, %b)", {"a": a, "b": b}, a, "operand", "second operand")


def exponential(spoil, cause, says):
    x = normal(6, 4, 12)
    return unary("Exp(%x)", x, spoil(np.exp(x), x), cause, says)


@fault
def halves_interleaved():
    def spoil(y, x):
        return y.reshape(6, 4, 2, 6).swapaxes(2, 3).reshape(y.shape)

    return exponential(spoil, "layout", "axis 2 runs as [6, 2] where [2, 6]")


@fault
def channels_last():
    return exponential(lambda y, x: y.transpose(1, 2, 0).reshape(y.shape), "layout", "(1, 2, 0)")


@fault
def rows_are_stale():
    def spoil(y, x):
        y[4:, 1] = x[4:, 1]
        return y

    return exponential(spoil, "region", "[4:6, 1, :], which is stale")


@fault
def constant_factor():
    return exponential(lambda y, x: y * F32(1.001), "attribute", "1.001 times")


@fault
def constant_offset():
    return exponential(lambda y, x: y - F32(0.375), "operand", "0.375 too low")
