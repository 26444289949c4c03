"""libirlens through ctypes, as any language would bind it."""

import ctypes
import os
from ctypes import byref, c_char_p, c_int64, c_size_t, c_void_p
from typing import NamedTuple

import pytest
from harness import IRLENS

LIBRARY = IRLENS.parent / "api/libirlens.so"


class Refused(Exception):
    pass


class Report(NamedTuple):
    status: int
    text: str
    json: str


class Library:
    """One context, and the models loaded through it."""

    def __init__(self):
        if b"__asan_init" in LIBRARY.read_bytes():
            pytest.skip("a sanitized library cannot be loaded into Python")
        self.c = ctypes.CDLL(LIBRARY)
        self.c.irlens_context_new.restype = c_void_p
        self.context = c_void_p(self.c.irlens_context_new())
        self.models = []

    def close(self):
        for model in self.models:
            self.c.irlens_model_free(model)
        self.c.irlens_context_free(self.context)

    def string(self, name, *arguments):
        function = self.c[f"irlens_{name}"]
        function.restype = c_char_p
        return function(*arguments).decode()

    def call(self, name, *arguments):
        arguments = [os.fsencode(a) if isinstance(a, str | os.PathLike) else a for a in arguments]
        status = self.c[f"irlens_{name}"](self.context, *arguments)
        if status == 2:
            raise Refused(self.string("error", self.context))
        return status

    def load(self, path):
        self.models.append(c_void_p())
        self.call("model_load", path, byref(self.models[-1]))
        return self.models[-1]

    def print(self, model):
        text = c_char_p()
        self.call("model_print", model, byref(text))
        printed = text.value.decode()
        self.c.irlens_text_free(text)
        return printed

    def judge(self, name, *operands):
        handle = c_void_p()
        status = self.call(name, *operands, byref(handle))
        texts = [self.string(f"report_{form}", handle) for form in ("text", "json")]
        self.c.irlens_report_free(handle)
        return Report(status, *texts)

    def open(self, folder):
        capture = c_void_p()
        self.call("capture_open", folder, byref(capture))
        return capture

    def add(self, capture, name, dtype, shape, elements):
        dims, size = (c_int64 * len(shape))(*shape), c_size_t(len(elements))
        self.call("capture_add", capture, name, dtype, c_size_t(len(shape)), dims, elements, size)

    def record(self, folder, *steps, **metadata):
        """Each step is a dict of f32 arrays."""
        capture = self.open(folder)
        for key, value in metadata.items():
            self.call("capture_describe", capture, key, value)
        for step in steps:
            for name, array in step.items():
                self.add(capture, name, "f32", array.shape, array.tobytes())
            self.call("capture_end_step", capture)
        self.call("capture_close", capture)
        return folder
