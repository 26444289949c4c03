"""Generators of ATen nodes. Importing them fills the table of nodes.py."""

from . import axes, indexing, layers, windows  # noqa: F401
