"""Write model.onnx, a small encoder with random weights, and inputs.npz."""

import numpy as np
import onnx
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 20]>
encoder (int64[12] tokens) => (float[12, 10] logits) {
    embedded = Gather(table, tokens)
    normed = LayerNormalization<epsilon = 1e-12>(embedded, gain)
    wide = MatMul(normed, up)
    active = Relu(wide)
    narrow = MatMul(active, down)
    hidden = Add(normed, narrow)
    logits = MatMul(hidden, head)
}
"""
SHAPES = {"table": (100, 32), "up": (32, 64), "down": (64, 32), "head": (32, 10)}

random = np.random.RandomState(0)
weights = {name: random.normal(0, 0.02, shape) for name, shape in SHAPES.items()}
weights["gain"] = random.normal(1, 0.1, 32)

model = onnx.parser.parse_model(GRAPH)
for name, weight in weights.items():
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight.astype(np.float32), name))
onnx.save(model, "model.onnx")
np.savez("inputs.npz", tokens=random.randint(100, size=12))
