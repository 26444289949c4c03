"""seeds.py SOURCE SEEDS makes the fuzzer's seeds, in one folder for all targets.

SOURCE has the files that some of the tests wrote. The rest come from the operators' cases.
"""

import hashlib
import io
import re
import sys
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import onnx
import test_aten_ops
import test_onnx_ops
from harness import ROOT, irlens
from onnx_cases import stored_case
from samples import write_samples

LARGEST = 16384
INLINE_ELEMENTS = 16
NODES_PER_FORM = 3
FOLDERS = [
    "rank0/0.safetensors\nrank0/1.safetensors\nrank_1/0/000.safetensors\ntp3.pt",
    "0/rank0.pt\n0/rank1.pt\n1/0012_Qcur-0 (view).pt",
    "step=0___rank=0___dump_index=1___name=non_intrusive__h.0.output.1___layer_id=0.pt\n"
    "step=1___rank=1___dump_index=2___name=grad__non_intrusive__h.inputs.x.pt",
    "TP0_PP0_Rank0_pid7/Pass00000.pt\nTP0_PP0_Rank0_pid7/Pass00001.pt",
    "rank0/1.A-2.B-input.x.pt\nrank0/1.A-2.B-output.x.pt\nrank0/2.A-output.0.pt",
    "M.h.1.a_outputs_0.safetensors\nM_inputs_kwargs_x.safetensors\nM_debug_tree_SUMMARY.json",
]
SYNTAX = [
    "2*seq+1",
    "(s0 + 7)//8 - Max(1, s1)**2",
    "Mul(Integer(2), Symbol('s0', positive=True, integer=True))",
    "FloorDiv(Add(Symbol('s0'), Integer(-1)), Integer(2))",
    "Min(a*b,-c)/Mod(n,4)+Pow(?,3)",
    "1x3x224x224",
    "dce,fold-constants{limit=4},convert-precision{to=bf16,keep='a,{b,c}'},set-shapes{x=1x3,n=4}",
    "# layers\nmodel.layers.*.mlp.* -> h.*.*\nx -> y\n",
    '{"a.*": "*.b", "x": "y"}',
    "h.*.qkv[:, 0:2] -> l.*.q\nconcat(r#.x, 'a b'[..., ::2], -1) -> y[0, -1]\n",
    "permute(reshape(sum(r#.x, z), -1, 2, 2), 1, 0, 2)[1] -> y\n",
]


def without_debris(program: bytes) -> bytes:
    """Most of an FX program's JSON is stack traces."""
    return re.sub(rb'"metadata": \{("\w+": "(\\.|[^"\\])*"(, )?)*\}', b'"metadata": {}', program)


def from_archive(content: bytes) -> Iterator[bytes]:
    """Its pickle or its program, and itself without the checksums that would stop a mutant."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        members = {name: archive.read(name) for name in archive.namelist()}
    except Exception:  # some tests damage theirs
        return
    smaller = io.BytesIO()
    with zipfile.ZipFile(smaller, "w") as copy:
        for name, member in members.items():
            if name.endswith((".pkl", ".npy", "/model.json")):
                yield without_debris(member)
            if "sample_inputs" not in name:
                copy.writestr(name, without_debris(member))
                copy.getinfo(name).CRC = 0
    yield smaller.getvalue()


def from_tests(folder: Path) -> Iterator[bytes]:
    for path in [*folder.rglob("*"), *(ROOT / "tests/cli").rglob("*.irl")]:
        if path.is_file() and path.stat().st_size < 64 * LARGEST:
            yield path.read_bytes()
            yield from from_archive(path.read_bytes())
            if path.suffix in (".onnx", ".pt2"):
                yield runnable(irlens("dump", path, status=None, errors="replace").stdout).encode()


def runnable(text: str) -> str:
    """Weights from files become inputs, and results lose their types, so that shapes may change."""
    text = re.sub(r"weight (%\S+: \S+) = (@|absent).*", r"input \1", text)
    text = re.sub(r"(?m)^(file @|\s*in ).*\n|  (as|at|node) .*", "", text)
    return re.sub(
        r"(?m)^ *[%_].*? = ", lambda results: re.sub(r": \S+?(,? )", r"\1", results[0]), text
    )


def onnx_graphs(folder: Path) -> Iterator[bytes]:
    """Small inputs become weights, since most are shapes, axes or indices."""

    def models() -> Iterator[tuple[onnx.ModelProto, dict[str, object]]]:
        for name in test_onnx_ops.RUNNABLE:
            if "expanded" not in name or hashlib.sha1(name.encode()).digest()[0] < 32:
                case = stored_case(name)
                yield onnx.load(case.model), case.inputs
        for op in test_onnx_ops.GENERATED:
            yield op.write(folder)

    for model, inputs in models():
        for value in list(model.graph.input):
            array = inputs.get(value.name)
            if getattr(array, "size", LARGEST) <= INLINE_ELEMENTS:
                model.graph.initializer.append(onnx.numpy_helper.from_array(array, value.name))
                model.graph.input.remove(value)
        onnx.save(model, folder / "model.onnx")
        yield model.SerializeToString()
        yield runnable(irlens("dump", folder / "model.onnx").stdout).encode()


def aten_graphs() -> Iterator[bytes]:
    """Each node as a graph of its own."""
    forms: Counter[str] = Counter()
    for family in test_aten_ops.FAMILIES:
        export = test_aten_ops.Export(family, "f32")
        text = irlens("dump", export.model).stdout
        types = dict(re.findall(r"(%[\w.]+): (\w+\[\S*\])", text))
        yield runnable(text).encode()
        for results, call in re.findall(r"(?m)^  (%.*?) = (.*\))$", runnable(text)):
            form = re.sub(r"%[\w.]+|-?\d+", "", call)
            forms[form] += 1
            if forms[form] <= NODES_PER_FORM:
                operands = dict.fromkeys(re.findall(r"%[\w.]+", call))
                lines = [f"input {name}: {types.get(name, '?')}" for name in operands]
                lines += [f"{results} = {call}", f"output {results.split(',')[0]}"]
                yield "\n".join(["irlens 1 fx", "graph g {", *lines, "}\n"]).encode()


def main(source: Path, seeds: Path) -> None:
    seeds.mkdir(parents=True, exist_ok=True)
    write_samples(Path(tempfile.mkdtemp(dir=source)))
    syntax = map(str.encode, [*SYNTAX, *FOLDERS])
    with tempfile.TemporaryDirectory() as folder:
        for made in syntax, from_tests(source), onnx_graphs(Path(folder)), aten_graphs():
            for seed in made:
                if len(seed) <= LARGEST:
                    (seeds / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
