"""The operators that only a CUDA export has, as cases of one line of Python each.

    python3 cuda_operators.py FOLDER

That computes each on a GPU, leaves its graph and its tensors in the folder, and lists those that
irlens does not find clean. Without a GPU, the tests compute them by references in plain PyTorch.
"""

from __future__ import annotations

import re
import sys
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from programs import execute, irlens_program
from safetensors.torch import save_file
from torch import Tensor

FLASH = "A._scaled_dot_product_flash_attention"
EFFICIENT = "A._scaled_dot_product_efficient_attention"
CUDNN = "A._scaled_dot_product_cudnn_attention"
FACTORS = "codes(16, 64), codes(32, 64).t()"


def causal_cases(label: str, queries: int, keys: int) -> dict[str, str]:
    heads, tokens = f"*heads(bf16, {queries}, {keys})", f"*tokens(f16, {queries}, {keys})"
    flash = f"A._flash_attention_forward({tokens}, None, None, {queries}, {keys}, 0.0"
    efficient = f"A._efficient_attention_forward({tokens}, None, None, None, None, None, 0.0"
    cases = {
        "flash, causal": f"{FLASH}({heads}, 0.0, True)",
        "efficient, causal": f"{EFFICIENT}({heads}, None, True, 0.0, True)",
        "cudnn, causal": f"{CUDNN}({heads}, None, True, 0.0, True)",
        "flash, causal window": f"{flash}, True, False, window_size_left=2, window_size_right=1)",
        "flash, window": f"{flash}, False, False, window_size_left=2, window_size_right=1)",
        "flash, window behind": f"{flash}, False, False, window_size_left=2)",
        "efficient, top left": f"{efficient}, 1, True)",
        "efficient, bottom right": f"{efficient}, 2, True)",
        "efficient, window": f"{efficient}, 2, True, window_size=3)",
    }
    if queries > keys:  # the kernel then drops the mask, and irlens does not judge it
        del cases["efficient, bottom right"], cases["efficient, window"]
    return {f"{name}, {label}": line for name, line in cases.items()}


ATTENTION = {
    **causal_cases("few queries", 5, 11),
    **causal_cases("few keys", 11, 5),
    "flash": f"{FLASH}(*heads(f16, 20, 150, 32), scale=0.2)",
    "flash, grouped": f"{FLASH}(*heads(bf16, 7, 9, groups=2))",
    "efficient": f"{EFFICIENT}(*heads(f32, 40, 150), None, True, scale=0.2)",
    "efficient, no totals": f"{EFFICIENT}(*heads(bf16, 7, 9), None, False)",
    "efficient, bias": f"{EFFICIENT}(*heads(bf16, 7, 16), normal(bf16, 2, 2, 7, 16), True)",
    "efficient, hidden row": f"{EFFICIENT}(*heads(f16, 7, 16), mask(f16, 7, 16), True)",
    "efficient, padded row": f"{EFFICIENT}(*heads(bf16, 7, 16), mask(bf16, 7, 16, True), True)",
    "cudnn": f"{CUDNN}(*heads(f16, 20, 150, 32), None, True, scale=0.2)",
    "cudnn, no totals": f"{CUDNN}(*heads(bf16, 7, 9), None, False)",
    "cudnn, bias": f"{CUDNN}(*heads(bf16, 7, 16), normal(bf16, 2, 1, 7, 16), True)",
    "cudnn, hidden row": f"{CUDNN}(*heads(f16, 7, 16), mask(f16, 7, 16), True)",
    "cudnn, padded row": f"{CUDNN}(*heads(bf16, 7, 16), mask(bf16, 7, 16, True), True)",
    "cudnn, grouped": f"{CUDNN}(*heads(bf16, 7, 9, groups=2), None, True)",
    "cudnn, forward": "A._cudnn_attention_forward("
    "*heads(bf16, 7, 9), None, None, None, 7, 9, True, 0.0, True)",
}
NORMS = {
    "cudnn norm, training": "A.cudnn_batch_norm(*channels(f32, f32), True, 0.25, 1e-3)",
    "cudnn norm, training in f16": "A.cudnn_batch_norm(*channels(f16, f32), True, 0.25, 1e-3)",
    "cudnn norm": "A.cudnn_batch_norm(*channels(f32, f32), False, 0.25, 1e-3)",
    "native norm, training": "A.native_batch_norm(*channels(bf16, bf16), True, 0.25, 1e-3)",
    "native norm": "A.native_batch_norm(*channels(f16, f32), False, 0.25, 1e-3)",
    "norm, no training": "A._native_batch_norm_legit_no_training(*channels(f32, f32), 0.25, 1e-3)",
    "norm, update": "A._batch_norm_with_update(*channels(f32, f32), 0.25, 1e-3)",
    "norm, functional": "A._batch_norm_with_update_functional(*channels(f32, f32), 0.25, 1e-3)",
    "norm, no update": "A._batch_norm_no_update(*channels(bf16, bf16), 0.25, 1e-3)",
    "rms norm": "A._fused_rms_norm(normal(bf16, 3, 5, 32), [32], normal(bf16, 32), 1e-3)",
    "rms norm, bare": "A._fused_rms_norm(normal(f32, 3, 5, 32), [5, 32], None, None)",
}
BY_RUNS = "codes(16, 512), codes(32, 512).t()"
BY_RIGHT_BLOCKS = "codes(16, 512), codes(256, 512).t()"
BY_LEFT_BLOCKS = "codes(256, 512), codes(16, 512).t()"
SCALED_PRODUCTS = {
    "by tensor": f"A._scaled_mm({FACTORS}, scales(), scales(), out_dtype=f32)",
    "by tensor, bias": f"A._scaled_mm({FACTORS}, scales(), scales(), normal(f16, 32), None, f16)",
    "by tensor, to fp8": f"A._scaled_mm({FACTORS}, scales(), scales())",
    "by tensor, result": f"A._scaled_mm({FACTORS}, scales(), scales(), None, scales(), bf16)",
    "by row": f"A._scaled_mm({FACTORS}, scales(16, 1), scales(1, 32), out_dtype=bf16)",
    "by row, bias, fast": f"A._scaled_mm({FACTORS}, scales(16, 1), scales(1, 32), "
    "normal(bf16, 32), None, bf16, True)",
    "by runs": f"A._scaled_mm({BY_RUNS}, scales(4, 16).t(), scales(4, 32), out_dtype=bf16)",
    "by right blocks": f"A._scaled_mm({BY_RIGHT_BLOCKS}, scales(4, 16).t(), scales(2, 4).t(), "
    "out_dtype=bf16)",
    "by square blocks": "A._scaled_mm(codes(8, 512), codes(512, 512).t(), scales(4, 8).t(), "
    "scales(4, 4).t(), out_dtype=bf16)",
    "by left blocks": f"A._scaled_mm({BY_LEFT_BLOCKS}, scales(2, 4), scales(4, 16), "
    "out_dtype=bf16)",
    "recipe by tensor": f"A._scaled_mm_v2({FACTORS}, [scales()], [0], [], [scales()], [0], [], "
    "normal(bf16, 32), bf16)",
    "recipe by row": f"A._scaled_mm_v2({FACTORS}, [scales(16, 1)], [1], [], [scales(1, 32)], [1], "
    "[], None, bf16)",
    "recipe by runs": f"A._scaled_mm_v2({BY_RUNS}, [scales(4, 16).t()], [4], [], "
    "[scales(4, 32).t()], [4], [], None, bf16)",
    "recipe by right blocks": "A._scaled_mm_v2(codes(16, 384), codes(256, 384).t(), "
    "[scales(3, 16).t()], [4], [], [scales(2, 4).t()], [5], [], None, bf16)",
    "recipe by left blocks": f"A._scaled_mm_v2({BY_LEFT_BLOCKS}, [scales(2, 4).t()], [5], [], "
    "[scales(4, 16).t()], [4], [], None, bf16)",
    "scaled groups of rows": "A._scaled_grouped_mm(codes(48, 32), codes(3, 16, 32).mT, "
    "scales(48), scales(3, 16), ends(16, 16, 48), out_dtype=bf16)",
    "scaled groups of columns": "A._scaled_grouped_mm(codes(3, 16, 32), codes(64, 32).t(), "
    "scales(3, 16), scales(64), ends(16, 48, 64), out_dtype=bf16)",
    "scaled groups of terms": "A._scaled_grouped_mm(codes(16, 96), codes(32, 96).t(), "
    "scales(48), scales(96), ends(16, 64, 96), out_dtype=bf16)",
    "scaled stacks": "A._scaled_grouped_mm(codes(3, 16, 32), codes(3, 32, 32).mT, "
    "scales(3, 16), scales(3, 32), out_dtype=bf16)",
    "scaled groups, recipe": "A._scaled_grouped_mm_v2(codes(48, 32), codes(3, 16, 32).mT, "
    "[scales(48)], [1], [], [scales(3, 16)], [1], [], ends(16, 32, 48), None, bf16)",
}
STACK = "normal(bf16, 3, 16, 32)"
PRODUCTS = {
    "groups of rows": f"A._grouped_mm(normal(bf16, 24, 32), {STACK}.mT, ends(5, 5, 24))",
    "spare rows": f"A._grouped_mm(normal(bf16, 24, 32), {STACK}.mT, ends(5, 9, 20))",
    "spare columns": f"A._grouped_mm({STACK}, normal(bf16, 48, 32).t(), ends(16, 24, 40))",
    "spare terms": "A._grouped_mm(normal(bf16, 8, 64), normal(bf16, 16, 64).t(), ends(16, 24, 56))",
    "stacks": f"A._grouped_mm({STACK}, {STACK}.mT)",
    "mm to f32": "A.mm.dtype(normal(bf16, 8, 32), normal(bf16, 32, 16), f32)",
    "bmm to f32": "A.bmm.dtype(normal(f16, 2, 8, 32), normal(f16, 2, 32, 16), f32)",
    "addmm to f32": "A.addmm.dtype(normal(f32, 8, 16), normal(bf16, 8, 32), normal(bf16, 32, 16), "
    "f32, beta=0.5, alpha=2)",
    "baddbmm to f32": "A.baddbmm.dtype(normal(f32, 2, 8, 16), normal(f16, 2, 8, 32), "
    "normal(f16, 2, 32, 16), f32)",
    "integers": "A._int_mm(integers(24, 32), integers(16, 32).t())",
}
CELLS = {
    "lstm cell": "A._thnn_fused_lstm_cell(*gates(f16, 4), normal(f16, 32), normal(f16, 32))",
    "lstm cell, bare": "A._thnn_fused_lstm_cell(*gates(f32, 4))",
    "gru cell": "A._thnn_fused_gru_cell(*gates(f16, 3), normal(f16, 24), normal(f16, 24))",
    "gru cell, bare": "A._thnn_fused_gru_cell(*gates(f32, 3))",
}
CASES = ATTENTION | NORMS | SCALED_PRODUCTS | PRODUCTS | CELLS
ONLY_ON_CPU = {"norm, no update"}  # an export has it, but PyTorch 2.11 has no CUDA kernel for it

SPELLINGS = {
    **{torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"},
    **{torch.int8: "i8", torch.int32: "i32", torch.int64: "i64"},
    **{torch.uint8: "u8", torch.uint64: "u64", torch.float8_e4m3fn: "f8e4m3fn"},
}


class Operands:
    """What a case's line calls for its operands."""

    def __init__(self, line: str, device: str) -> None:
        self.random, self.device = np.random.RandomState(zlib.crc32(line.encode())), device
        self.drawn: list[Tensor] = []

    def operand(self, elements: Any, dtype: torch.dtype) -> Tensor:
        numbers = torch.from_numpy(np.array(elements, np.float32, order="C"))
        self.drawn.append(numbers.to(dtype).to(self.device))
        return self.drawn[-1]

    def normal(self, dtype: torch.dtype, *shape: int) -> Tensor:
        return self.operand(self.random.standard_normal(shape), dtype)

    def codes(self, *shape: int) -> Tensor:
        return self.normal(torch.float8_e4m3fn, *shape)

    def integers(self, *shape: int) -> Tensor:
        return self.operand(self.random.randint(-128, 128, shape), torch.int8)

    def scales(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        return self.operand(self.random.uniform(0.25, 2, shape), dtype)

    def ends(self, *ends: int) -> Tensor:
        return self.operand(ends, torch.int32)

    def heads(
        self, dtype: torch.dtype, queries: int, keys: int, width: int = 16, groups: int = 1
    ) -> list[Tensor]:
        shapes = (2 * groups, queries), (2, keys), (2, keys)
        return [self.normal(dtype, 2, *shape, width) for shape in shapes]

    def tokens(self, dtype: torch.dtype, queries: int, keys: int) -> list[Tensor]:
        return [self.normal(dtype, 2, count, 2, 16) for count in (queries, keys, keys)]

    def mask(self, dtype: torch.dtype, queries: int, keys: int, finite: bool = False) -> Tensor:
        """Each query sees the keys before it, so the first sees none."""
        bias = np.where(np.tri(queries, keys, -1), 0, torch.finfo(dtype).min if finite else -np.inf)
        return self.operand(np.broadcast_to(bias, (2, 2, queries, keys)), dtype)

    def channels(self, dtype: torch.dtype, of_parameters: torch.dtype) -> list[Tensor]:
        """An input, a gain, a bias, a running mean and a running variance."""
        x, vectors = (
            self.normal(dtype, 3, 4, 5, 5),
            [self.normal(of_parameters, 4) for _ in range(3)],
        )
        return [x, *vectors, self.scales(4, dtype=of_parameters)]

    def gates(self, dtype: torch.dtype, count: int) -> list[Tensor]:
        return [self.normal(dtype, 3, width) for width in (8 * count, 8 * count, 8)]


def type_of(x: Tensor) -> str:
    return f"{SPELLINGS[x.dtype]}[{','.join(map(str, x.shape))}]"


class Tracer:
    """Stands for torch.ops.aten in a case's line, and writes the call down as an export has it.

    An export would be slow, and PyTorch 2.10 cannot save the u64 seed of flash attention.
    """

    def __init__(self, operands: list[Tensor], kernels: Mapping[str, Callable[..., Any]]) -> None:
        self.operands, self.kernels, self.op = operands, kernels, ""
        self.nodes: list[str] = []
        self.results: dict[str, Tensor] = {}

    def spell(self, x: Any) -> str:
        if isinstance(x, list):
            return f"[{', '.join(map(self.spell, x))}]"
        if not isinstance(x, Tensor):
            return SPELLINGS.get(x) or str(x).lower()
        place = [operand.data_ptr() for operand in self.operands].index(x.data_ptr())
        if x is self.operands[place]:
            return f"%x_{place}"
        self.nodes.append(f"%t_{place} = aten.mT(%x_{place})")
        return f"%t_{place}"

    def __getattr__(self, part: str) -> Tracer:
        self.op = f"{self.op}.{part}".lstrip(".")
        return self

    def __call__(self, *given: Any, **keywords: Any) -> None:
        packet, _, overload = self.op.partition(".")
        op = getattr(getattr(torch.ops.aten, packet), overload or "default")
        names = [formal.name for formal in op._schema.arguments]
        arguments = dict(zip(names, given, strict=False)) | keywords
        spelled, is_named = [], False
        for name, x in arguments.items():
            is_named |= name in keywords or not (x is None or isinstance(x, Tensor))
            spelled.append(f"{name}=" * is_named + self.spell(x))
        # A batch norm writes to its operands.
        copies = {name: x.clone() if isinstance(x, Tensor) else x for name, x in arguments.items()}
        results = self.kernels.get(self.op, op)(**copies)
        outputs = []
        for place, y in enumerate(results if isinstance(results, tuple) else [results]):
            outputs.append(f"%y_{place}: {type_of(y)}" if isinstance(y, Tensor) else "_")
            if isinstance(y, Tensor):
                self.results[f"y_{place}"] = y.cpu()
        self.nodes.append(f"{', '.join(outputs)} = aten.{self.op}({', '.join(spelled)})")


class Computed(NamedTuple):
    text: str  # it returns the first result, as a model does, and leaves the others unread
    inputs: dict[str, Tensor]
    results: dict[str, Tensor]


def compute(line: str, device: str, kernels: Mapping[str, Callable[..., Any]]) -> Computed:
    """`kernels` stand in for the operators that they name."""
    operands = Operands(line, device)
    tracer = Tracer(operands.drawn, kernels)
    names = {name: getattr(operands, name) for name in vars(Operands)}
    eval(line, names | {spelling: dtype for dtype, spelling in SPELLINGS.items()} | {"A": tracer})
    inputs = {f"x_{place}": x.cpu() for place, x in enumerate(operands.drawn)}
    declared = [f"input %{name}: {type_of(x)}" for name, x in inputs.items()]
    body = "".join(f"  {row}\n" for row in (*declared, *tracer.nodes, "output %y_0"))
    return Computed(f"irlens 1 fx\n\ngraph main {{\n{body}}}\n", inputs, tracer.results)


def miss_of(line: str, stem: Path, device: str) -> str | None:
    model, capture = stem.with_suffix(".irl"), stem.with_suffix(".safetensors")
    try:
        text, inputs, results = compute(line, device, {})
    except (RuntimeError, ValueError) as error:
        return f"PyTorch cannot compute it: {str(error).splitlines()[0]}"
    model.write_text(text)
    save_file({name: x.contiguous() for name, x in (inputs | results).items()}, capture)
    done = execute(irlens_program(), "check", model, capture)
    return done.stdout + done.stderr if done.returncode else None


def main(folder: str, device: str = "cuda") -> int:
    Path(folder).mkdir(parents=True, exist_ok=True)
    clean, cases = 0, {name: line for name, line in CASES.items() if name not in ONLY_ON_CPU}
    for name, line in cases.items():
        miss = miss_of(line, Path(folder, re.sub(r"\W+", "_", name)), device)
        clean += not miss
        if miss:
            print(f"{name}: {miss}", flush=True)
    print(f"{clean} of {len(cases)} clean")
    return clean != len(cases)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
