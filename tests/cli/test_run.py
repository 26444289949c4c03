"""`irlens run`: inputs in, outputs out."""

import json

import numpy as np
import pytest
import torch
from graphs import EXAMPLE, EXAMPLE_CAPTURE, F16, F32, normal, write_graph, write_tensors
from harness import check, irlens, refusal
from safetensors.numpy import load_file

LOOKUP = """input %ids: i64[batch,seq]  input %x: f32[batch,2*seq]  input %mask: i32[500]
    weight %shape: i64[1] = [-1]  weight %table: f32[7] = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0]
    %flat = onnx.Reshape(%ids, %shape)  %y = onnx.Gather(%table, %flat)  output %y"""


@pytest.fixture
def run(tmp_path):
    def outputs(model, *flags):
        irlens("run", model, *flags, "-o", tmp_path / "out.safetensors")
        return load_file(tmp_path / "out.safetensors")

    return outputs


def test_the_example_gives_pytorchs_output(run):
    tokens = torch.tensor(load_file(EXAMPLE_CAPTURE)["tokens"])
    (logits,) = run(EXAMPLE, "--inputs", EXAMPLE_CAPTURE).values()
    torch.testing.assert_close(torch.tensor(logits), torch.export.load(EXAMPLE).module()(tokens))


def test_all_writes_a_capture(run, tmp_path):
    assert run(EXAMPLE, "--all").keys() >= load_file(EXAMPLE_CAPTURE).keys()
    check(EXAMPLE, tmp_path / "out.safetensors", status=0)


def test_written_tensors_are_aligned_and_their_order_is_kept(run, tmp_path):
    body = "input %b: bool[3]  input %h: f16[3]  input %i: i64[1]  input %f: f32[1]"
    run(write_graph(tmp_path, body), "--all")
    content = (tmp_path / "out.safetensors").read_bytes()
    size = int.from_bytes(content[:8], "little")
    header = json.loads(content[8 : 8 + size])
    assert size % 8 == 0 and json.loads(header["__metadata__"]["order"]) == list("bhif")
    assert [header[name]["data_offsets"][0] for name in "ifhb"] == [0, 8, 12, 18]


def test_each_result_is_rounded_to_its_dtype(run, tmp_path):
    body = "input %x: f16[99]  input %k: f16[]  %a = onnx.Add(%x, %k)  %y = onnx.Sub(%a, %k)"
    x = normal(99)  # stored wider than the input, and so converted first
    inputs = write_tensors(tmp_path, {"x": x, "k": np.int32(100)})
    y = run(write_graph(tmp_path, body + " output %y"), "--inputs", inputs)["y"]
    np.testing.assert_array_equal(y, x.astype(F16) + F16(100) - F16(100), strict=True)


def test_random_inputs_are_seeded_and_suit_their_use(run, tmp_path):
    model = write_graph(tmp_path, LOOKUP)
    made = run(model, "--all", "--shape", "ids=4x500")
    assert set(made["ids"].flat) == set(range(7)) and set(made["mask"]) == {0, 1}
    assert made["x"].shape == (4, 1000) and abs(made["x"].std() - 1) < 0.1
    np.testing.assert_array_equal(made["y"], made["ids"].ravel().astype(F32), strict=True)
    sizes = ["--all", "--dim", "batch=4", "--dim=seq=500"]
    np.testing.assert_equal(run(model, *sizes), made)
    assert (run(model, *sizes, "--seed", 1)["x"] != made["x"]).any()


def test_an_open_size_is_chosen_with_a_warning(tmp_path):
    done = irlens("run", write_graph(tmp_path, LOOKUP), "-o", tmp_path / "out.safetensors")
    assert "'x' is [batch,2*seq], and is taken as [2,4]" in done.stderr


@pytest.mark.parametrize(
    "given, cause",
    [
        ({}, "no tensor named 'ids'"),
        ({"ids": np.int64([1])}, "its 'ids' is i64[1], but"),
        ({"ids": F32([[1.5]])}, "its 'ids' is f32[1,1], but"),
        ({"ids": np.int64([[7]])}, "%y = onnx.Gather: an index is outside the 7 entries"),
    ],
)
def test_unsuitable_inputs_are_refused(given, cause, tmp_path):
    inputs = write_tensors(tmp_path, {"x": normal(1, 2), "mask": np.zeros(500, np.int32), **given})
    out = tmp_path / "out.safetensors"
    assert cause in refusal("run", write_graph(tmp_path, LOOKUP), "--inputs", inputs, "-o", out)
    assert not out.exists()
