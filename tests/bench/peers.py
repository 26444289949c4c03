#!/usr/bin/env python3
"""What people run without irlens: peers.py JOB FILE..., for bench.py."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable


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


def save_for_polygraphy(path: str, capture: str, inputs: str, outputs: str) -> None:
    """Write the capture as the two files that `polygraphy run` loads. This is not timed."""
    import onnx
    from polygraphy.comparator import RunResults
    from polygraphy.json import save_json
    from safetensors.numpy import load_file

    graph, captured = onnx.load(path).graph, load_file(capture)
    save_json([{i.name: captured[i.name] for i in graph.input}], inputs)
    results = RunResults()
    values = {name: captured[name] for node in graph.node for name in node.output if name}
    results.add([values], runner_name="capture")
    results.save(outputs)


def dump(path: str) -> None:
    """Load, infer shapes and print with the onnx package, leaving out the weights' elements."""
    import onnx

    # Its successor, onnx.printer.to_text, prints every element, and takes longer.
    warnings.simplefilter("ignore", DeprecationWarning)
    model = onnx.shape_inference.infer_shapes(onnx.load(path))
    print(onnx.helper.printable_graph(model.graph))


def compare(candidate: str, reference: str) -> None:
    """Cosine, maximum, mean and mismatch count in NumPy, with sums in double."""
    import numpy as np
    from safetensors.numpy import load_file

    def dot(x: np.ndarray, y: np.ndarray) -> float:
        return float(np.einsum("i,i", x, y, dtype=np.float64))

    references = load_file(reference)
    for name, tensor in load_file(candidate).items():
        a, b = tensor.ravel(), references[name].ravel()
        error = np.abs(a - b)
        outside = np.count_nonzero(error > 1e-5 + 1.3e-6 * abs(b))
        cosine = dot(a, b) / (dot(a, a) * dot(b, b)) ** 0.5
        print(f"{outside:,} of {a.size:,} elements", error.max(), error.mean(dtype=float), cosine)


JOBS: dict[str, Callable[..., None]] = {
    "check": check,
    "save-for-polygraphy": save_for_polygraphy,
    "dump": dump,
    "compare": compare,
}

if __name__ == "__main__":
    JOBS[sys.argv[1]](*sys.argv[2:])
