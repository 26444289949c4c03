"""The ONNX operators, against ONNX's own node tests and against ONNX Runtime."""

import os
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import onnx
import pytest
import test_onnx_control
from harness import FINDINGS, ROOT, families, irlens, merged, refusal
from onnx import TensorProto
from onnx_cases import NODE_DATA, Op, stored_case
from onnx_checks import assert_conforms, assert_runs, judge, run_arguments
from onnx_operands import (
    array,
    extremes,
)

SUPPORTED = set(
    re.findall(r"^(?:onnx|com\.microsoft)\.(\w+)", irlens("list", "ops").stdout, re.MULTILINE)
)
STORED_OPERATORS = {
    path.parent.name: {node.op_type for node in onnx.load(path).graph.node}
    for path in sorted(NODE_DATA.glob("*/model.onnx"))
}
RUNNABLE = [name for name, operators in STORED_OPERATORS.items() if operators <= SUPPORTED]

FAMILIES = families("onnx_families")
GENERATED = [case for family in FAMILIES for case in getattr(family, "CASES", [])]
# A family names stored cases by pattern. irlens refuses these, in these words.
REFUSED = merged(FAMILIES, "REFUSED")
# The stored result of these is not ours, for this reason.
MISSTATED = merged(FAMILIES, "MISSTATED")
# These run, and `check` must decline to judge them.
UNCHECKED = merged(FAMILIES, "UNCHECKED")
EXCEPTIONS = REFUSED | MISSTATED | UNCHECKED


def listed(table, name):
    return next((text for pattern, text in table.items() if fnmatch(name, pattern)), None)


@pytest.mark.parametrize("name", RUNNABLE)
def test_stored_case(name, tmp_path):
    case = stored_case(name)
    if words := listed(REFUSED, name):
        assert words in refusal(*run_arguments(case.model, case.inputs, tmp_path))
    elif listed(MISSTATED, name):
        with pytest.raises(AssertionError, match="(?i)not equal"):
            assert_conforms(case, tmp_path)
    else:
        assert_conforms(case, tmp_path, "unchecked" if listed(UNCHECKED, name) else None)


@pytest.mark.parametrize("name", sorted(STORED_OPERATORS.keys() - RUNNABLE))
def test_any_other_stored_case_is_refused_by_name(name, tmp_path):
    reason = refusal("run", NODE_DATA / name / "model.onnx", "-o", tmp_path)
    words = [*(STORED_OPERATORS[name] - SUPPORTED), "of the type string"]
    assert "not supported" in reason and any(word in reason for word in words)


def is_numeric(name):
    """Tensors of numbers go in and out, and it is not random, an image, ML or training."""
    graph = onnx.load(NODE_DATA / name / "model.onnx").graph
    dtypes = {value.type.tensor_type.elem_type for value in [*graph.input, *graph.output]}
    is_other = any(node.domain or node.op_type == "ImageDecoder" for node in graph.node)
    is_random = listed(REFUSED, name) == "is random"
    return not (dtypes & {TensorProto.UNDEFINED, TensorProto.STRING} or is_other or is_random)


def test_the_docs_count_the_stored_cases():
    numeric = [name for name in STORED_OPERATORS if is_numeric(name)]
    outcomes = Counter(
        "refused"
        if name not in RUNNABLE or listed(REFUSED, name)
        else "misstated"
        if listed(MISSTATED, name)
        else "unchecked"
        if listed(UNCHECKED, name)
        else "ok"
        for name in numeric
    )
    assert len(numeric) == 1593 and outcomes["ok"] + outcomes["unchecked"] >= 1560
    section = (
        (ROOT / "docs/internals/measurements.md")
        .read_text()
        .split("## Operators")[1]
        .split("##")[0]
    )
    stated = [int(count.replace(",", "")) for count in re.findall(r"\| ([\d,]+) \|", section)]
    assert stated == [outcomes[kind] for kind in ("ok", "unchecked", "misstated", "refused")]


def test_each_exception_names_a_stored_case():
    assert [p for p in EXCEPTIONS if not any(fnmatch(n, p) for n in RUNNABLE)] == []


def test_every_stored_model_dumps_and_parses_back(tmp_path):
    def comes_back(name):
        text = tmp_path / f"{name}.irl"
        text.write_text(irlens("dump", NODE_DATA / name / "model.onnx").stdout)
        return irlens("dump", text).stdout == text.read_text()

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = dict(zip(STORED_OPERATORS, pool.map(comes_back, STORED_OPERATORS), strict=True))
    assert len(results) > 1000
    assert [name for name, same in results.items() if not same] == []


def type_text(x):
    dtype = "bool" if x.dtype == bool else f"{x.dtype.kind}{8 * x.itemsize}"
    return f"{dtype}[{','.join(map(str, x.shape))}]"


@pytest.mark.parametrize("op", GENERATED, ids=str)
def test_against_onnxruntime(op, tmp_path):
    case = op.case(tmp_path)
    text = assert_conforms(case, tmp_path)
    for name, expected in case.outputs.items():
        assert f"%{name}: {type_text(expected)}" in text


OVERFLOWING = [
    Op("Exp", array([1, 200])),
    Op("Div", array([1, 200], "f2"), array(1e-4, "f2")),
    Op("Pow", array([1, 200]), [30.0]),
    Op("Cast", array([65520]), to=TensorProto.FLOAT16),
    Op("Cast", extremes("i8"), to=TensorProto.FLOAT16),
]


@pytest.mark.parametrize("op", OVERFLOWING, ids=str)
def test_a_result_too_large_for_its_dtype(op, tmp_path):
    assert_conforms(op.case(tmp_path), tmp_path, "overflow")


@pytest.mark.parametrize("reduction", ["max", "min"])
def test_scatter_orders_the_largest_unsigned_integers(reduction, tmp_path):
    op = Op("ScatterND", extremes("u8"), [[0], [6]], extremes("u8")[::-6], reduction=reduction)
    assert_conforms(op.case(tmp_path), tmp_path)


def test_every_operator_has_a_case():
    passing = [name for name in RUNNABLE if not listed(EXCEPTIONS, name)]
    exercised = {op.op for op in GENERATED}.union(*(STORED_OPERATORS[name] for name in passing))
    files = Path(test_onnx_control.__file__), Path(__file__).with_name("test_ranks.py")
    in_graphs = re.findall(r"\b([A-Z]\w+)[<(]", "".join(map(Path.read_text, files)))
    assert SUPPORTED and SUPPORTED - exercised - set(in_graphs) == set()


def first_of_each_operator():
    """From the stored cases of one node, with an output that has an element to spoil."""
    return {
        min(STORED_OPERATORS[name]): name
        for name in reversed(RUNNABLE)
        if len(STORED_OPERATORS[name]) == 1
        and not listed(EXCEPTIONS, name)
        and not re.search("empty|zero|cast", name)
    }.values()


@pytest.mark.parametrize("name", [*first_of_each_operator(), "test_cast_DOUBLE_to_FLOAT"])
def test_one_spoilt_element_is_found(name, tmp_path):
    case = replace(stored_case(name), data=None)
    output, values = next(iter(case.outputs.items()))
    spoilt = case.outputs[output] = values.copy()
    at = np.nan_to_num(np.abs(values.astype("f8")), posinf=0).argmax()
    if values.dtype.kind == "f":
        spoilt.flat[at] *= 1 + 1000 * np.finfo(values.dtype).eps
    else:
        spoilt.flat[at] ^= True if values.dtype == bool else 2  # a tie allows 1
    assert judge(case, tmp_path).get(output) in FINDINGS
    with pytest.raises(AssertionError):
        assert_runs(case, tmp_path)
