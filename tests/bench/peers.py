#!/usr/bin/env python3
"""What people run without irlens: peers.py check MODEL CAPTURE, dump MODEL, or compare A B."""

from __future__ import annotations

import sys


def check(path: str, capture: str) -> None:
    """Run ONNX Runtime with every value as an output, and compare each in NumPy."""
    import numpy as np
    import onnx
    import onnxruntime as ort
    from safetensors.numpy import load_file

    model, captured = onnx.load(path), load_file(capture)
    names = [name for node in model.graph.node for name in node.output if name]
    outputs = {output.name for output in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=n) for n in names if n not in outputs)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(model.SerializeToString(), options)
    values = session.run(names, {i.name: captured[i.name] for i in session.get_inputs()})
    pairs = zip(names, values, strict=True)
    print(sum(np.allclose(value, captured[name], 1e-5, 1e-5) for name, value in pairs), "close")


def dump(path: str) -> None:
    """Load, infer shapes and print with the onnx package, leaving out the weights' elements."""
    import onnx

    model = onnx.shape_inference.infer_shapes(onnx.load(path))
    print(onnx.helper.printable_graph(model.graph))


def compare(candidate: str, reference: str) -> None:
    """Cosine, maximum, mean and mismatch count in NumPy, with sums in double."""
    import numpy as np
    from safetensors.numpy import load_file

    references = load_file(reference)
    for name, tensor in load_file(candidate).items():
        a, b = tensor.astype(np.float64).ravel(), references[name].astype(np.float64).ravel()
        error = np.abs(a - b)
        cosine = a @ b / (np.linalg.norm(a) * np.linalg.norm(b))
        print(cosine, error.max(), error.mean(), np.count_nonzero(error > 1e-5 + 1.3e-6 * abs(b)))


if __name__ == "__main__":
    if sys.argv[1] == "check":
        check(*sys.argv[2:])
    elif sys.argv[1] == "compare":
        compare(*sys.argv[2:])
    else:
        dump(*sys.argv[2:])
