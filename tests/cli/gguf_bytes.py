"""The parts of a GGUF, for files that no writer would make."""

import struct


def string(text):
    return struct.pack("<Q", len(text)) + text


def header(tensors=0, values=0, version=3):
    return b"GGUF" + struct.pack("<IQQ", version, tensors, values)


def entry(*sizes, kind=0, offset=0, name=b"w"):
    return string(name) + struct.pack(f"<I{len(sizes)}QIQ", len(sizes), *sizes, kind, offset)


def value(layout, *fields, key=b"k"):
    return header(values=1) + string(key) + struct.pack(f"<{layout}", *fields)


def small_gguf():
    """Mostly header, so that damage falls where it matters."""
    words = string(b"words") + struct.pack("<IIQ", 9, 8, 2) + string(b"a") + string(b"bc")
    tensors = entry(4, 2) + entry(32, kind=7, offset=32, name=b"q5_1")
    head = header(3, 1) + words + tensors + entry(256, 1, kind=10, offset=64, name=b"q2_k")
    return head + bytes(-len(head) % 32) + bytes(range(64 + 84))
