"""Truncations and mutations of a sample of every format: a result or a refusal, never a crash."""

import io
import random
import re
import shutil
import zipfile

import pytest
from harness import EFFORT, irlens, refusal
from samples import READERS

EDGES = [0, 1, 13, 0x7F, 0x80, 0xFF, 2**16 - 1, 2**31 - 1, 2**32 - 1, 2**63 - 1, 2**63, 2**64 - 1]


def cut(content, rng):
    del content[rng.randrange(len(content)) :]


def change_a_byte(content, rng):
    content[rng.randrange(len(content))] = rng.randrange(256)


def flip_a_bit(content, rng):
    content[rng.randrange(len(content))] ^= 1 << rng.randrange(8)


def overwrite_a_field(content, rng):
    at, size = rng.randrange(len(content)), rng.choice([2, 4, 8])
    content[at : at + size] = rng.choice(EDGES).to_bytes(8, "little")[:size]


def respell_a_number(content, rng):
    if numbers := list(re.finditer(rb"\d+", bytes(content))):
        start, end = rng.choice(numbers).span()
        content[start:end] = b"%d" % rng.choice([*EDGES, *range(-2, 10)])


def swap_a_word(content, rng):
    if words := list(re.finditer(rb"[A-Za-z_]\w*", bytes(content))):
        start, end = rng.choice(words).span()
        content[start:end] = rng.choice(words)[0]


def move_a_piece(content, rng):
    start, to = rng.randrange(len(content)), rng.randrange(len(content))
    content[to : to + rng.choice([0, 8])] = content[start : start + rng.randrange(40)]


HARMS = [
    cut,
    change_a_byte,
    flip_a_bit,
    overwrite_a_field,
    respell_a_number,
    swap_a_word,
    move_a_piece,
]


def damaged(content, harm, rng):
    """Half of an archive's damage is in one member, under a true checksum."""
    if content.startswith(b"PK") and rng.random() < 0.5:
        archive, copy = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
        members = [member for member in archive.infolist() if member.file_size > 30]
        chosen = rng.choice(members)
        with zipfile.ZipFile(copy, "w") as rewritten:
            for member in archive.infolist():
                inner = archive.read(member)
                inner = damaged(inner, harm, rng) if member is chosen else inner
                rewritten.writestr(member.filename, inner, member.compress_type)
        return copy.getvalue()
    content = bytearray(content)
    harm(content, rng)
    return bytes(content)


@pytest.mark.parametrize("name", READERS)
def test_a_damaged_file_is_read_or_refused_by_name(name, samples, tmp_path):
    folder = shutil.copytree(samples, tmp_path / "samples")
    command, whole, statuses = READERS[name].split(), (folder / name).read_bytes(), set()
    irlens(*command, cwd=folder, status={"model.json": 3, "dumps/index.json": 1}.get(name, 0))
    for seed in range(3 * len(HARMS) * EFFORT):
        content = damaged(whole, HARMS[seed % len(HARMS)], random.Random(seed))
        (folder / name).write_bytes(content)
        done = irlens(*command, "--quiet", cwd=folder, status=None, errors="replace")
        statuses.add(done.returncode)
        if done.returncode == 2:
            assert done.stdout == "" and done.stderr.count("\n") == 1, (seed, done.stderr)
            assert name in done.stderr, (seed, done.stderr)
    assert 2 in statuses or "/" in name  # a folder can do without its list of files


def test_an_index_without_dumps_is_named(tmp_path):
    (tmp_path / "index.json").write_text('{"schema": "irlens.dumps/1"}')
    assert "index.json: it lists no dumps" in refusal("diff", tmp_path)
