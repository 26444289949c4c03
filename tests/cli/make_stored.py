"""Stores one of each kind of file that a release writes, for test_stored.py to open ever after.

usage: IRLENS=PROGRAM PYTHONPATH=PACKAGE python make_stored.py FOLDER

Files may hold FOLDER's path, so give a neutral one, and pack it as stored/RELEASE.tar.gz.
"""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import torch
from library import Library

import irlens

# What each prints is stored as reports/NAME.json. The test runs them again.
REPORTS = {
    "check": "check model.onnx wrong.npz",
    "check_steps": "check model.onnx steps",
    "compare": "compare wrong.npz onnx",
    "diff": "diff model.onnx other.onnx --numeric",
    "history": "diff graphs --numeric",
    "dump": "dump model.onnx",
    "lint": "lint model.onnx",
    "quant": "quant wrong.npz --to f16",
    "show": "show wrong.npz",
}


def program(command):
    done = subprocess.run([os.environ["IRLENS"], *shlex.split(command)], stdout=subprocess.PIPE)
    assert done.returncode in (0, 1), command
    return done.stdout


def onnx_model(activation, w):
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 18]> g (float[2,8] x) => (float[2,8] y)'
        f"{{ t = Transpose(w)  h = MatMul(x, t)  a = {activation}(h)  y = Neg(a) }}"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
    return model


def store_onnx():
    random = np.random.default_rng(0)
    x, w = random.standard_normal((2, 8), "f4"), random.standard_normal((8, 8), "f4")
    h = x @ w.T
    onnx.save(onnx_model("Tanh", w), "model.onnx")
    onnx.save(onnx_model("Sigmoid", w), "other.onnx")
    np.savez("wrong.npz", x=x, h=h, a=np.sin(h), y=-np.sin(h))
    np.savez("renamed.npz", x=x, product=h, result=-np.tanh(h))
    Path("names.map").write_text("product -> h\nresult -> y\n")
    Path("names.json").write_text('{"product": "h", "result": "y"}\n')
    for step in range(3):
        Path(f"inputs/{step}").mkdir(parents=True)
        np.save(f"inputs/{step}/x.npy", x + step)
    for flags in "--inputs inputs/0 -o onnx", "--inputs inputs -o steps":
        subprocess.run([sys.executable, "-m", "irlens", "model.onnx", *flags.split()], check=True)
    values = {"x": x, "h": h, "a": np.tanh(h), "y": -np.tanh(h)}
    Library().record("library", values, values, graph="../model.onnx")
    for name, value in values.items():
        irlens.save(name, value, "saves")
    program("opt model.onnx --passes fold-constants,dce -o folded.irl --dump-dir dumps")
    program("run model.onnx --inputs inputs --all -o results")
    program("extract model.onnx a --capture wrong.npz -o onnx_case")
    for name, activation in ("input", "Tanh"), ("bad", "Sigmoid"):
        irlens.dump_graph(onnx_model(activation, w), name, None, {"x": x}, folder="onnx_graphs")


def store_torch():
    torch.manual_seed(0)
    model, x = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Tanh()), torch.randn(2, 8)
    exported = torch.export.export(model, (x,))
    for node in exported.graph.nodes:
        node.meta.pop("stack_trace", None)
    torch.export.save(exported, "model.pt2")
    subprocess.run([sys.executable, "-m", "irlens", "model.pt2", "-o", "pt2"], check=True)
    with torch.no_grad(), irlens.capture(model, "eager"):
        model(x), model(-x)
    program("extract model.pt2 linear --capture pt2 -o fx_case")
    for name in "input", "same":
        irlens.dump_graph(exported, name, example_inputs=x, folder="graphs")


if __name__ == "__main__":
    Path(sys.argv[1], "reports").mkdir(parents=True)
    os.chdir(sys.argv[1])
    store_onnx()
    store_torch()
    for model, text in ("model.onnx", "onnx.irl"), ("model.pt2", "fx.irl"):
        program(f"dump {model} -o {text}")
    for name, command in REPORTS.items():
        Path(f"reports/{name}.json").write_bytes(program(f"{command} --format json"))
