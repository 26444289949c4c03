"""Our own description of the ONNX format, against the onnx package's."""

import re

import onnx
import pytest
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto
from harness import ROOT
from onnx import AttributeProto, TensorProto

OUR_OWN = ("mapped", "place")
DECLARATION = re.compile(r"message (\w+) \{|(\})|(\w+) (\w+) (\w+) = (\d+);")


def read_fields():
    """{(message, field): (label, type, number)}"""
    text = re.sub(r"//.*", "", (ROOT / "ir/onnx/onnx.proto").read_text())
    assert DECLARATION.sub("", text).strip() == 'syntax = "proto2";\npackage onnx;'
    fields, messages = {}, []
    for opened, closed, label, kind, name, number in DECLARATION.findall(text):
        if opened:
            messages.append(opened)
        elif closed:
            messages.pop()
        else:
            fields[".".join(messages), name] = (label, kind, int(number))
    return fields


def official(message):
    proto = DescriptorProto()
    onnx.ModelProto.DESCRIPTOR.file.pool.FindMessageTypeByName(f"onnx.{message}").CopyToProto(proto)
    return proto


def describe(field):
    label = FieldDescriptorProto.Label.Name(field.label).removeprefix("LABEL_").lower()
    kind = FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
    if field.type == FieldDescriptor.TYPE_MESSAGE:
        kind = field.type_name.rpartition(".")[2]
    return label, "int32" if kind == "enum" else kind, field.number


FIELDS = read_fields()


@pytest.mark.parametrize("message", sorted({message for message, _ in FIELDS}))
def test_fields(message):
    ours = {key[1]: FIELDS[key] for key in FIELDS if key[0] == message and key[1] not in OUR_OWN}
    assert ours == {f.name: describe(f) for f in official(message).field if f.name in ours}


@pytest.mark.parametrize(("message", "name"), [key for key in FIELDS if key[1] in OUR_OWN])
def test_our_own_field_collides_with_none(message, name):
    theirs, (_, _, number) = official(message), FIELDS[message, name]
    assert all(field.name != name and field.number != number for field in theirs.field)
    assert not any(taken.start <= number < taken.end for taken in theirs.reserved_range)


def enumerators(path, name, prefix):
    body = re.search(rf"enum {name} \{{(.*?)\}}", (ROOT / path).read_text(), re.DOTALL)[1]
    first = re.search(r"= (\d+)", body)
    names = re.findall(rf"{prefix}(\w+)", body)
    assert body.count("=") <= 1, "only the first may state its number"
    return {name: number for number, name in enumerate(names, int(first[1]) if first else 0)}


def test_dtypes_are_numbered_as_in_onnx():
    irregular = {"UNDEFINED": "UNKNOWN", "FLOAT": "F32", "DOUBLE": "F64", "BFLOAT16": "BF16"}
    expected = {
        irregular.get(name)
        or re.sub(r"^(F)LOAT|^(U)INT|^(I)NT|^(C)OMPLEX", r"\1\2\3\4", name): code
        for name, code in TensorProto.DataType.items()
    }
    expected |= {"F6E2M3": 27, "F6E3M2": 28}  # from the onnx.proto of 1.23
    assert enumerators("ir/dtype.h", "DType", "DTYPE_") == expected | {"COUNT": len(expected)}


def test_attribute_types_are_numbered_as_in_onnx():
    expected = {
        name.replace("_PROTO", ""): code
        for name, code in AttributeProto.AttributeType.items()
        if code
    }
    assert enumerators("ir/onnx/reader.h", "AttributeType", "ATTRIBUTE_") == expected
