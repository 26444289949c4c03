"""A small file of every format that irlens reads, with a command that reads it."""

import re
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import torch
from autodeploy_dumps import dump_of
from gguf_bytes import small_gguf
from graphs import normal, write_tensors
from harness import irlens
from polygraphy.json import save_json
from test_logits import golden
from test_tensor_formats import max_file

ONNX_MODEL = """
<ir_version: 10, opset_import: ["" : 20, "local" : 1]>
g (float[n, 8] x) => (float[n, 8] y) <int64 turns = {2}, float half = {0.5}> {
    p = MatMul(x, w)
    t = Transpose<perm = [1, 0]>(v)
    q = MatMul(p, t)
    s = local.Scaled<by = 0.25>(q)
    z = Loop(turns, "", s) <body = b (int64 i, bool c, float[n, 8] a) => (bool d, float[n, 8] e) {
        d = Identity(c)
        e = Mul(a, half)
    }>
    y = Softmax<axis = -1>(z)
}
<domain: "local", opset_import: ["" : 20]>
Scaled <by> (a) => (b) {
    k = Constant<value_float: float = @by>()
    b = Mul(a, k)
}
"""
# By the file that is being tried, in the folder that write_samples fills.
READERS = {
    "model.onnx": "check model.onnx capture.safetensors",
    "model.irl": "check model.irl capture.safetensors",
    "every_form.irl": "opt every_form.irl",
    "model.pt2": "check model.pt2 fx.safetensors",
    "model.json": "check model.json fx.safetensors",
    "autodeploy.txt": "dump autodeploy.txt",
    "capture.safetensors": "check model.onnx capture.safetensors",
    "x.npy": "show x.npy",
    "stored.npz": "show stored.npz",
    "deflated.npz": "show deflated.npz",
    "tensors.pt": "show tensors.pt",
    "x.pb": "show x.pb",
    "x.max": "show x.max",
    "x.gguf": "show x.gguf",
    "x.bin": "show x.bin --dtype f32 --shape 3x8",
    "polygraphy.json": "show polygraphy.json",
    "golden.json": "compare golden.json reference.json --logits",
    "names.map": "compare renamed.npz stored.npz --map names.map",
    "names.json": "compare renamed.npz stored.npz --map names.json",
    "ordered/tensor_names.txt": "show ordered",
    "dumps/index.json": "diff dumps",
}


class Small(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(8, 6)

    def forward(self, x):
        left, right = self.linear(x).split(3, dim=1)
        return (left * right.cos()).reshape(x.shape[0] * 3).softmax(0)


def write_models(folder, x):
    model = onnx.parser.parse_model(ONNX_MODEL)
    weights = {"w": normal(8, 4), "v": normal(8, 4) / 2}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, k) for k, a in weights.items())
    onnx.save(model, folder / "model.onnx")
    irlens("dump", folder / "model.onnx", "-o", folder / "model.irl")
    irlens("opt", folder / "model.onnx", "--passes=inline,dce", "--dump-dir", folder / "dumps")
    (folder / "every_form.irl").write_bytes(Path(__file__).with_name("every_form.irl").read_bytes())
    p = x @ weights["w"]
    q = p @ weights["v"].T
    y = torch.tensor(q / 16).softmax(-1).numpy()
    write_tensors(folder, {"x": x, "p": p, "q": q, "y": y})
    write_tensors(folder, {"x": x, "p": p, "q": q * np.float32(1.5)}, "wrong.safetensors")

    module, inputs = Small(), (torch.tensor(x),)
    program = torch.export.export(module, inputs, dynamic_shapes=({0: torch.export.Dim.AUTO},))
    torch.export.save(program, folder / "model.pt2")
    text = zipfile.ZipFile(folder / "model.pt2").read("model/models/model.json")
    (folder / "model.json").write_bytes(re.sub(rb'"stack_trace": "(\\.|[^"\\])*", ', b"", text))
    (folder / "autodeploy.txt").write_text(dump_of(program.module()))
    write_tensors(folder, {"x": x, "softmax": module(*inputs).detach().numpy()}, "fx.safetensors")


def write_tensor_files(folder, x):
    tensors = {"x": x, "ids": np.arange(5)}
    np.save(folder / "x.npy", x)
    np.savez(folder / "stored.npz", **tensors)
    np.savez_compressed(folder / "deflated.npz", **tensors)
    torch.save({"a": [torch.tensor(x).T, 3], "b": torch.arange(5)[1:]}, folder / "tensors.pt")
    onnx.save_tensor(onnx.numpy_helper.from_array(x, "x"), folder / "x.pb")
    (folder / "x.max").write_bytes(max_file(x, 81))
    (folder / "x.gguf").write_bytes(small_gguf())
    x.tofile(folder / "x.bin")
    save_json([tensors, tensors], folder / "polygraphy.json")
    golden(folder / "golden.json", [("Hello", x)])
    golden(folder / "reference.json", [("Hello", x)])
    np.savez(folder / "renamed.npz", **{f"old.{name}": a for name, a in tensors.items()})
    (folder / "names.map").write_text("# ours, then theirs\nold.x -> x\nold.i* -> i*\n")
    (folder / "names.json").write_text('{"old.x": "x",\n "old.i*": "i*"}\n')
    (folder / "ordered").mkdir()
    for name, array in tensors.items():
        np.save(folder / f"ordered/{name}.npy", array)
    (folder / "ordered/tensor_names.txt").write_text("x\nids\n")


def write_samples(folder):
    x = normal(3, 8)
    write_models(folder, x)
    write_tensor_files(folder, x)
    return folder
