"""Generators of ONNX nodes. Importing them fills the tables of nodes.py."""

from . import axes, layers, sampling, windows  # noqa: F401
