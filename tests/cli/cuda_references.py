"""PyTorch's CUDA operators in terms of those that its CPU has.

Each reference has its operator's name and arguments, and computes in double. A result that PyTorch
leaves to the kernel is some arbitrary tensor, or None where the operator gives none.
"""

import functools
import math

import torch
import torch.nn.functional as F
from cuda_operators import compute

SEED = torch.tensor(1234)
REFERENCES = {}


def reference(function):
    REFERENCES[function.__name__] = function
    return function


def band(query, key, at_the_end, behind=None, ahead=None):
    """Which keys each query sees."""
    queries, keys = query.shape[-2], key.shape[-2]
    own = torch.arange(queries)[:, None] + (keys - queries if at_the_end else 0)
    distance = torch.arange(keys) - own
    return (distance <= (torch.inf if ahead is None else ahead)) & (
        -distance <= (torch.inf if behind is None else behind)
    )


def attend(query, key, value, seen, bias, scale, total_of_none):
    q, k, v = (x.double() for x in (query, key, value))
    if bias is not None:  # the kernels scale it to base 2, in f32
        bias = bias.masked_fill((bias.float() / math.log(2)).isinf(), -torch.inf)
    mask = torch.where(seen, 0 if bias is None else bias.double(), -torch.inf).double()
    y = F.scaled_dot_product_attention(q, k, v, mask, scale=scale, enable_gqa=True)
    k = k.repeat_interleave(q.shape[1] // k.shape[1], 1)
    totals = (q @ k.mT * (scale or q.shape[-1] ** -0.5) + mask).logsumexp(-1)
    return y.to(query.dtype), totals.nan_to_num(neginf=total_of_none).float()


@reference
def _flash_attention_forward(
    query, key, value, is_causal, scale=None, window_size_left=None, window_size_right=None, **_
):
    q, k, v = (x.transpose(1, 2) for x in (query, key, value))
    if window_size_left is not None and window_size_right is None:
        window_size_right = k.shape[-2]
    seen = band(q, k, True, window_size_left, 0 if is_causal else window_size_right)
    y, totals = attend(q, k, v, seen, None, scale, torch.inf)
    return y.transpose(1, 2), totals, SEED, SEED, SEED


@reference
def _scaled_dot_product_flash_attention(query, key, value, is_causal=False, scale=None, **_):
    seen = band(query, key, True, ahead=0 if is_causal else None)
    return *attend(query, key, value, seen, None, scale, torch.inf), *[None] * 4, SEED, SEED, SEED


def efficient(query, key, value, bias, has_totals, seen, scale):
    y, totals = attend(query, key, value, seen, bias, scale, 0)
    padded = F.pad(totals, (0, -totals.shape[-1] % 32), value=torch.inf)
    return y, padded if has_totals else padded[..., :0], SEED, SEED


@reference
def _scaled_dot_product_efficient_attention(
    query, key, value, attn_bias, compute_log_sumexp, is_causal=False, scale=None, **_
):
    seen = band(query, key, False, ahead=0 if is_causal else None)
    return efficient(query, key, value, attn_bias, compute_log_sumexp, seen, scale)


@reference
def _efficient_attention_forward(query, key, value, custom_mask_type, window_size=None, **_):
    q, k, v = (x.transpose(1, 2) for x in (query, key, value))
    seen = band(q, k, custom_mask_type == 2, window_size and window_size - 1, 0)
    y, *others = efficient(q, k, v, None, True, seen, None)
    return y.transpose(1, 2), *others


@reference
def _scaled_dot_product_cudnn_attention(
    query, key, value, attn_bias, compute_log_sumexp, is_causal=False, scale=None, **_
):
    seen = band(query, key, False, ahead=0 if is_causal else None)
    y, totals = attend(query, key, value, seen, attn_bias, scale, -torch.inf)
    return y, totals[..., None] if compute_log_sumexp else SEED, *[None] * 4, SEED, SEED


REFERENCES["_cudnn_attention_forward"] = _scaled_dot_product_cudnn_attention


@reference
def cudnn_batch_norm(exponential_average_factor, epsilon, **rest):
    results = torch.native_batch_norm(**rest, momentum=exponential_average_factor, eps=epsilon)
    return *results, torch.zeros(16, dtype=torch.uint8)


def dequantised(codes, scales):
    """Each scale serves an equal block of the codes."""
    scales = scales.double().reshape(scales.shape or (1, 1))
    for axis in (-1, -2):
        scales = scales.repeat_interleave(codes.shape[axis] // scales.shape[axis], axis)
    return codes.double() * scales


@reference
def _scaled_mm(self, mat2, scale_a, scale_b, bias=None, out_dtype=None, **_):
    y = dequantised(self, scale_a) @ dequantised(mat2, scale_b)
    return (y if bias is None else y + bias).to(out_dtype or self.dtype)


@reference
def _scaled_mm_v2(scale_a, recipe_a, scale_b, recipe_b, **rest):
    (left,), (right,), runs = scale_a, scale_b, rest["self"].shape[1] // 128
    left = left[:runs].T if recipe_a == [5] else left
    right = right[:runs] if recipe_b == [5] else right.T if recipe_b == [4] else right
    return _scaled_mm(**rest, scale_a=left, scale_b=right)


@reference
def _scaled_grouped_mm(self, mat2, scale_a, scale_b, offs=None, **_):
    if self.dim() == mat2.dim() == 2:
        y = torch._grouped_mm(self.float(), mat2.float(), offs)
        return (y * scale_a.view(len(y), -1, 1) * scale_b.view(len(y), 1, -1)).bfloat16()
    a, b = self.float() * scale_a[..., None], mat2.float() * scale_b[..., None, :]
    return torch._grouped_mm(a, b, offs).bfloat16()


@reference
def _scaled_grouped_mm_v2(scale_a, scale_b, **rest):
    return _scaled_grouped_mm(**rest, scale_a=scale_a[0], scale_b=scale_b[0])


def product_in_f32(name, out_dtype, **arguments):
    wide = {key: x.to(out_dtype) if torch.is_tensor(x) else x for key, x in arguments.items()}
    return getattr(torch.ops.aten, name).default(**wide)


for product in ("mm", "bmm", "addmm", "baddbmm"):
    REFERENCES[f"{product}.dtype"] = functools.partial(product_in_f32, product)


def through_cell(cell, input_gates, hidden_gates, state, biases):
    """PyTorch's own cell, with weights of zero and the gates as its biases, a row at a time."""
    size, width = state[0].shape[1], input_gates.shape[1]
    pairs = zip((input_gates, hidden_gates), biases, strict=True)
    sums = [x.double() + (0 if bias is None else bias) for x, bias in pairs]
    zeros, rows = torch.zeros(width, size).double(), []
    for row in range(len(input_gates)):
        own = [part[row : row + 1].double() for part in state]
        rows.append(cell(own[0], own, zeros, zeros, sums[0][row], sums[1][row]))
    return *(torch.cat(parts).to(input_gates.dtype) for parts in zip(*rows, strict=True)), SEED


@reference
def _thnn_fused_lstm_cell(input_gates, hidden_gates, cx, input_bias=None, hidden_bias=None):
    biases = input_bias, hidden_bias
    return through_cell(torch.lstm_cell, input_gates, hidden_gates, (cx, cx), biases)


@reference
def _thnn_fused_gru_cell(input_gates, hidden_gates, hx, input_bias=None, hidden_bias=None):
    def cell(x, state, *parameters):
        return (torch.gru_cell(x, state[0], *parameters),)

    return through_cell(cell, input_gates, hidden_gates, (hx,), (input_bias, hidden_bias))


@functools.cache
def by_reference(line):
    return compute(line, "cpu", REFERENCES)
