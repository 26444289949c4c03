"""Compares ONNX models by what they say, and not by how they were encoded."""

import onnx
from onnx import TensorProto, numpy_helper

# Where a reader can tell an absent field from one that has its default.
PRESENCE_MATTERS = ("dim_value", "shape")
UNORDERED = ("value_info", "opset_import", "initializer")
STORAGE = ("float_data", "int32_data", "int64_data", "double_data", "uint64_data", "raw_data")


def plain(message):
    """A message as dictionaries and lists, with a tensor's elements in one form."""
    fields = {}
    for field, value in message.ListFields():
        convert = plain if field.message_type else repr
        if hasattr(value, "append"):
            items = [convert(item) for item in value]
            fields[field.name] = sorted(items, key=repr) if field.name in UNORDERED else items
        elif field.message_type or value or field.name in PRESENCE_MATTERS:
            fields[field.name] = convert(value)
    if isinstance(message, TensorProto) and message.data_type != TensorProto.STRING:
        fields = {name: value for name, value in fields.items() if name not in STORAGE}
        fields["elements"] = numpy_helper.to_array(message).tobytes()
    return fields


def load_plain(path):
    return plain(onnx.load(path))
