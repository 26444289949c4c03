"""Small files that stand for the reader's own in the docs' commands. Nothing is wrong with them."""

import shutil
from collections import OrderedDict

import numpy as np
import torch
from gguf_bytes import entry, header
from harness import ROOT, irlens
from polygraphy.json import save_json
from safetensors.numpy import save_file
from test_logits import golden
from torch import nn

import irlens as package

COPIES = {
    "capture.safetensors": ["run.safetensors", "reference.safetensors", "weights.safetensors"],
    "inputs.json": ["in.json"],
    "outputs.json": ["trt.json"],
    "max-logits.json": ["torch-logits.json"],
    "model.onnx": ["../before/model.onnx"],
}


def write_model(folder, x):
    layer = nn.Sequential(OrderedDict(mlp=nn.Linear(16, 16), act=nn.Tanh()))
    model = nn.Sequential(OrderedDict(layers=nn.Sequential(layer))).eval()
    torch.onnx.export(model, (x,), folder / "model.onnx", input_names=["input"], dynamo=False)
    torch.export.save(torch.export.export(model, (x,)), folder / "model.pt2")
    for name in ("run", "cpu-run", "gpu-run", "eager", "compiled"):
        with torch.no_grad(), package.capture(model, folder / name):
            model(x)


def write_tensors(folder, x):
    np.savez(folder / "x.npz", input=x)
    save_json([{"input": x}], folder / "inputs.json")
    run = ["run", "model.onnx", "--inputs", "x.npz", "-o"]
    irlens(*run, "capture.safetensors", "--all", cwd=folder)
    irlens(*run, "outputs.json", cwd=folder)
    outputs = folder / "outputs.json"
    outputs.write_text(outputs.read_text().replace('"irlens"', '"trt-runner"'))
    golden(folder / "max-logits.json", [("Hello", x)])
    np.ones((1, 12, 256), np.float16).tofile(folder / "logits.bin")
    save_file({"weight": x}, folder / "model.safetensors")
    head = header(1) + entry(*reversed(x.shape))
    (folder / "model.gguf").write_bytes(head + bytes(-len(head) % 32) + x.tobytes())
    (folder / "raw").mkdir()
    np.arange(12).tofile(folder / "raw/ids.bin")
    np.zeros(12, np.uint16).tofile(folder / "raw/hidden.bin")


def write_stand_ins(folder):
    x = torch.randn(4, 16)
    write_model(folder, x)
    write_tensors(folder, x.numpy())
    irlens("opt", "model.onnx", "--dump-dir", "dumps", cwd=folder)
    (folder / "fix.py").write_text("import shutil, sys\nshutil.copy(*sys.argv[-2:])\n")
    shutil.copytree(ROOT / "examples", folder / "examples")
    for source, names in COPIES.items():
        for name in names:
            (folder / name).parent.mkdir(exist_ok=True)
            shutil.copy(folder / source, folder / name)
