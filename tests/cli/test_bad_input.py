"""Bad files and bad command lines get one line that says why, and cost the user nothing."""

import json
import os
import random
import shutil
import zipfile

import pytest
from graphs import EXAMPLE, EXAMPLE_CAPTURE
from harness import irlens, refusal


def safetensors(header, body=b""):
    text = json.dumps(header).encode() if isinstance(header, dict) else header
    return len(text).to_bytes(8, "little") + text + body


def tensor(shape, offsets, dtype="F32"):
    return {"t": {"dtype": dtype, "shape": shape, "data_offsets": offsets}}


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"", "the file is empty"),
        (b"hello, world\n", "not a model"),
        (b"\x89PNG\r\n\x1a\n" + bytes(99), "not a model"),
        (b'{"model_type": "gpt2"}', "not an exported program"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("irlens 1 fx".encode("utf-16"), "UTF-16"),
        (EXAMPLE_CAPTURE.read_bytes(), "a file of tensors"),
        (EXAMPLE.read_bytes()[:200000], "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_model(content, cause, tmp_path):
    (tmp_path / "bad").write_bytes(content)
    message = refusal("dump", tmp_path / "bad")
    assert f"{tmp_path}/bad: " in message and cause in message


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"", "the file is empty"),
        (EXAMPLE.read_bytes(), "not a file of tensors"),
        (EXAMPLE_CAPTURE.read_bytes()[:100], "cut short"),
        (EXAMPLE_CAPTURE.read_bytes()[:-1], "cut short"),
        (safetensors(tensor([3], [0, 8]), bytes(8)), "f32[3] needs 12 bytes, and has 8"),
        (safetensors(tensor([-1], [0, 4]), bytes(4)), "negative size"),
        (safetensors(tensor([2**62, 4], [0, 0])), "2^40 elements"),
        (safetensors(tensor([1], [4, 0]), bytes(4)), "malformed"),
        (safetensors(tensor([1], [0, 4], "F33"), bytes(4)), "dtype F33"),
        (safetensors(b'{"a":' * 5000), "nested over"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_capture(content, cause, tmp_path):
    (tmp_path / "bad").write_bytes(content)
    message = refusal("check", EXAMPLE, tmp_path / "bad")
    assert f"{tmp_path}/bad: " in message and cause in message


def test_what_is_not_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "No such file" in refusal("dump", tmp_path / "absent")
    assert "is a folder" in refusal("dump", tmp_path)
    assert "is a stream" in refusal("dump", tmp_path / "pipe")
    assert "has no file of tensors" in refusal("check", EXAMPLE, tmp_path)


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ([], "a command is missing"),
        (["frob"], "no command 'frob'"),
        (["check", EXAMPLE], "an operand is missing"),
        (["dump", EXAMPLE, "extra"], "one operand too many"),
        (["dump", EXAMPLE, "--all"], "dump has no flag --all"),
        (["dump", EXAMPLE, "-o"], "-o takes FILE"),
        (["dump", EXAMPLE, "--threads", "-1"], "not a whole number"),
        (["dump", EXAMPLE, "--device", "cuda:99"], "--device cpu needs no GPU"),
        (["dump", EXAMPLE, "--device", "cpu:0"], "is not one of"),
        (["dump", EXAMPLE, "--dim", "n=3"], "no size named 'n'"),
        (["dump", EXAMPLE, "--shape", "tokens=1x13"], "cannot be [1,13]"),
        (["dump", EXAMPLE, "--shape", "tokens=1x12x"], "not a whole number"),
        (["dump", EXAMPLE, "-o", "/dev/full"], "No space left"),
        (["run", EXAMPLE], "needs -o"),
        (["check", EXAMPLE, EXAMPLE_CAPTURE, "--precision", "f8"], "not one of"),
        (["list", "colours"], "no list of"),
    ],
)
def test_a_bad_command_line(arguments, cause):
    assert cause in refusal(*arguments)


def test_an_input_is_never_overwritten(tmp_path):
    model, capture = shutil.copy(EXAMPLE, tmp_path / "m"), shutil.copy(EXAMPLE_CAPTURE, tmp_path)
    (tmp_path / "link").symlink_to(model)
    assert "being read" in refusal("dump", model, "-o", tmp_path / "link")
    assert "being read" in refusal("run", model, "--inputs", capture, "-o", capture)
    assert "being read" in refusal("check", model, capture, "-o", capture)
    assert model.read_bytes() == EXAMPLE.read_bytes()


def mutated(content, rng):
    """A cut, or a few bytes changed, mostly digits into other digits."""
    if rng.random() < 0.1:
        return content[: rng.randrange(len(content))]
    content = bytearray(content)
    digits = [i for i, byte in enumerate(content) if chr(byte).isdigit()]
    for _ in range(rng.randint(1, 3)):
        if rng.random() < 0.85:
            content[rng.choice(digits)] = rng.choice(b"0123456789-")
        else:
            content[rng.randrange(len(content))] = rng.randrange(256)
    return bytes(content)


@pytest.mark.parametrize("kind", ["text", "json"])
def test_a_damaged_model_never_crashes(kind, tmp_path):
    if kind == "text":
        content = irlens("dump", EXAMPLE).stdout.encode()
    else:
        content = zipfile.ZipFile(EXAMPLE).read("model/models/model.json")
    rng, statuses = random.Random(0), set()
    for _ in range(60):
        (tmp_path / "damaged").write_bytes(mutated(content, rng))
        statuses.add(
            irlens(
                "check", tmp_path / "damaged", EXAMPLE_CAPTURE, status=None, errors="replace"
            ).returncode
        )
    assert {1, 2} <= statuses  # some were refused, and some got as far as a verdict
