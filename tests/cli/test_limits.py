"""Each row of the table of limits."""

import io
import struct
import zipfile

import numpy as np
import onnx
import pytest
import torch
from graphs import write_graph, write_tensors
from harness import check, irlens, refusal, verdicts
from onnx import helper, numpy_helper


def ones(rank):
    return ",".join("1" * rank)


def nested(depth, opening, inner, closing):
    return opening * depth + inner + closing * depth


# Each gives a graph for a number, and then come the limit and the words of the refusal.
GRAPHS = {
    "rank": (lambda n: f"input %x: f32[{ones(n)}]", 12, "12"),
    "elements": (lambda n: f"input %x: f32[{n}]", 2**40, "2^40"),
    "graphs": (lambda n: nested(n - 1, "my.Op(body=graph b {", "", "})"), 64, "64"),
    "lists": (lambda n: f"my.Op(list={nested(n - 1, '[', '1', ']')})", 64, "64"),
    "size": (lambda n: f"input %x: f32[{nested(n - 1, '(', 'n', ')')}]", 64, "size"),
}


@pytest.mark.parametrize("what", GRAPHS)
def test_a_graph_is_read_up_to_a_limit(what, tmp_path):
    graph, limit, words = GRAPHS[what]
    irlens("dump", write_graph(tmp_path, graph(limit)))
    for beyond in limit + 1, limit + 100_000:
        assert words in refusal("dump", write_graph(tmp_path, graph(beyond)))


def loop(turns, nodes):
    chain = " ".join(f"%s{i + 1} = onnx.Neg(%s{i})" for i in range(nodes))
    body = f"input %i input %c input %s0 {chain} output %c output %s{nodes}"
    return f"%y = onnx.Loop(i64[] {turns}, none, f32[] 1.0, body=graph b {{ {body} }})"


def expanded(*sizes):
    return f"%x = onnx.Expand(f32[] 1.0, i64[{len(sizes)}] {list(sizes)})"


NODES = {
    "1000000 turns": loop(1_000_001, 1),
    "10000000 nodes": loop(500_000, 21),
    "more than 1000000": expanded(1_000_001)
    + " %y = onnx.Scan(%x, num_scan_inputs=1, body=graph b { input %a output %a })",
    "1048576 steps": expanded(2**20 + 1, 1, 1)
    + " %y = onnx.RNN(%x, f32[1,1,1] [1.0], f32[1,1,1] [1.0], hidden_size=1)",
    "65536": expanded(65537) + " %s = onnx.SplitToSequence(%x) %y = onnx.SequenceLength(%s)",
    "too large": f"input %x: f32[{2**31 + 1}] %y = onnx.Neg(%x)",
}


@pytest.mark.parametrize("words", NODES)
def test_a_node_past_a_limit_is_not_started(words, tmp_path):
    model = write_graph(tmp_path, NODES[words] + " output %y")
    assert words in refusal("run", model, "-o", tmp_path / "y.safetensors")


def test_a_long_loop_within_the_limits_is_checked(tmp_path):
    capture = write_tensors(tmp_path, {"y": np.float32(-1)})
    assert verdicts(check(write_graph(tmp_path, loop(10_001, 1) + " output %y"), capture)) == {}


@pytest.mark.long  # the sanitizers end a program that asks for so much
def test_a_tensor_that_no_machine_holds_fails_only_its_node(tmp_path):
    nodes = f"""{expanded(2**40)} %s = onnx.CumSum(%x, i64[] 0) %y = onnx.ReduceMax(%s)
        %z = onnx.Neg(%y) output %z"""
    capture = write_tensors(tmp_path, {"y": np.ones(1, "f4"), "z": np.ones(1, "f4")})
    assert verdicts(check(write_graph(tmp_path, nodes), capture)) == {
        "y": "unchecked",
        "z": "wrong",
    }


def test_folding_stops_at_its_limit(tmp_path):
    model = write_graph(tmp_path, f"%y = onnx.Neg(f32[] 1.0) {expanded(2**29)} output %x output %y")
    done = irlens("opt", model, "--passes", f"fold-constants{{limit={2**30}}}")
    assert "folding stops at %x" in done.stderr
    assert "onnx.Expand" in done.stdout and "onnx.Neg" not in done.stdout


def test_sparse_tensors_past_the_limit_are_absent(tmp_path):
    values, indices = numpy_helper.from_array(np.ones(1, "f4"), "w"), np.zeros(1, "i8")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(indices), [2**29 + 1])
    node = helper.make_node("ReduceMax", ["w"], ["y"])
    graph = helper.make_graph([node], "g", [], [onnx.ValueInfoProto(name="y")])
    graph.sparse_initializer.append(sparse)
    onnx.save(helper.make_model(graph), tmp_path / "m.onnx")
    assert "over 2 GB" in refusal("run", tmp_path / "m.onnx", "-o", tmp_path / "y.safetensors")


def archive(name, content, claimed_size=None, copies=1):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as members:
        members.writestr(name, content)
        members.filelist[0].file_size = claimed_size or len(content)
        members.filelist *= copies
    return packed.getvalue()


def with_length(header, head=b"", code="<Q"):
    return head + struct.pack(code, len(header)) + header


def saved(content):
    torch.save(content, file := io.BytesIO())
    return file.getvalue()


def in_lists(depth):
    return [in_lists(depth - 1)] if depth else torch.ones(1)


def past_100_mb():
    return b" " * ((100 << 20) + 1)


FILES = {
    "one large entry": (lambda: archive("x.npy", b"", 2**35 + 1), "32 GB"),
    "overlapping entries": (lambda: archive("x.npy", b"", 2**30, copies=33), "32 GB"),
    "JSON": (lambda: with_length(b'{"a":' * 1001 + b"1" + b"}" * 1001), "nested over 1000"),
    "safetensors": (lambda: with_length(b"{" + past_100_mb() + b"}"), "100 MB"),
    "Polygraphy": (lambda: b'[{"x": {"polygraphy_class": "%s"}}]' % past_100_mb(), "100 MB"),
    "pickle": (lambda: archive("a/data.pkl", b"", (100 << 20) + 1), "100 MB"),
    "npy": (lambda: with_length(b" " * 65537, b"\x93NUMPY\x02\x00", "<I"), "64 KB"),
    "instructions": (lambda: archive("a/data.pkl", b"\x80\x02" * 10_000_001), "10000000"),
    "objects": (lambda: saved([None] * 1_000_001), "1000000 objects"),
    "containers": (lambda: saved(in_lists(33)), "nested over 32"),
    "name": (lambda: saved({"n" * 1001: torch.ones(1)}), "1000 bytes"),
    "view": (lambda: saved(torch.ones(1).expand(2**31 + 1)), "2^31"),
}


@pytest.mark.parametrize("what", FILES)
def test_a_file_of_tensors_past_a_limit(what, tmp_path):
    content, words = FILES[what]
    (tmp_path / "big").write_bytes(content())
    message = refusal("show", tmp_path / "big")
    (tmp_path / "big").unlink()
    assert f"{tmp_path}/big: " in message and words in message


def calls(depth, width):
    """Each function calls the next `width` times."""
    functions = [
        f"function my.F{i}() {{ input %f{i}.0 "
        + " ".join(f"%f{i}.{k + 1} = my.F{i + 1}(%f{i}.{k})" for k in range(width))
        + f" output %f{i}.{width} }}"
        for i in range(1, depth)
    ]
    last = f"function my.F{depth}() {{ input %a %b = onnx.Neg(%a) output %b"
    return f"input %x: f32[1] %y = my.F1(%x) output %y }} {' '.join(functions)} {last}"


def test_calls_nest_up_to_the_limit(tmp_path):
    for command in ["run", "-o", tmp_path / "y.npz"], ["opt", "--passes=inline"]:
        irlens(*command, write_graph(tmp_path, calls(32, 1)))
        assert "32 deep" in refusal(*command, write_graph(tmp_path, calls(33, 1)))


@pytest.mark.long
def test_inlining_stops_at_its_limit(tmp_path):
    assert "2000000 nodes" in refusal(
        "opt", write_graph(tmp_path, calls(3, 1500)), "--passes=inline"
    )
