"""The engines that `--pipeline` can run a model in.

Each is a module with one function, `capture(job)`. It writes the engine's tensors and a graph of
the Hugging Face model into one folder, and returns the logits for each step's next token. Which
tensor is which value is for `irlens check` to find.
"""

MODULE_OF_FRAMEWORK = {
    "torch": "pytorch",
    "onnxruntime": "onnx_runtimes",
    "openvino": "onnx_runtimes",
    "llama.cpp": "llama_cpp",
}
