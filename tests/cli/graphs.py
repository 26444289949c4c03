"""Small graphs in IR text, and captures of them made with NumPy."""

import numpy as np
from harness import ROOT
from safetensors.numpy import save_file

EXAMPLE = ROOT / "examples/tanh-overflow/model.pt2"
EXAMPLE_CAPTURE = EXAMPLE.with_name("capture.safetensors")
F16, F32 = np.float16, np.float32


def normal(*shape, dtype=F32):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def write_graph(folder, body, dialect="onnx", version=20):
    path = folder / "model.irl"
    opset = f"opset onnx {version}\n" if dialect == "onnx" else ""
    path.write_text(f"irlens 1 {dialect}\n{opset}graph g {{\n{body}\n}}\n")
    return path


def write_tensors(folder, tensors, name="capture.safetensors"):
    save_file({k: np.array(v, order="C") for k, v in tensors.items()}, folder / name)
    return folder / name
