"""The pictures of `compare`, read back pixel by pixel."""

import json
import re
import struct
import zlib

import numpy as np
import pytest
from harness import irlens, refusal
from safetensors.numpy import save_file

EQUAL, NAN, INFINITE = (240, 242, 245), (0, 140, 255), (0, 185, 110)
RULE = (130, 136, 148)
HEIGHT, WIDTH = 480, 768


def pixels(path):
    content, chunks = path.read_bytes(), {}
    assert content[:8] == b"\x89PNG\r\n\x1a\n"
    at = 8
    while at < len(content):
        size, kind = struct.unpack_from(">I4s", content, at)
        chunks[kind] = chunks.get(kind, b"") + content[at + 8 : at + 8 + size]
        at += size + 12
    width, height = struct.unpack_from(">II", chunks[b"IHDR"])
    rows = np.frombuffer(zlib.decompress(chunks[b"IDAT"]), np.uint8).reshape(height, -1)
    assert not rows[:, 0].any(), "a row is filtered"
    return rows[:, 1:].reshape(height, width, 3)


def having(image, color):
    return (image == color).all(axis=-1)


def plots(path):
    """What lies inside each frame."""
    image = pixels(path)
    rule = having(image, RULE)
    left = np.flatnonzero(rule.sum(axis=0) > 0.9 * HEIGHT)[0] + 1
    tops = np.flatnonzero(rule.sum(axis=1) > 0.9 * WIDTH)[::2] + 1
    return [image[top : top + HEIGHT, left : left + WIDTH] for top in tops]


def errors(plot):
    """Of the colours in a plot, only those of finite errors have much more red than green."""
    return plot[..., 0].astype(int) - plot[..., 1] >= 15


def centre(mask):
    rows, columns = np.nonzero(mask)
    return (rows.mean() + 0.5) / HEIGHT, (columns.mean() + 0.5) / WIDTH


def files(folder, a, b):
    save_file(a, folder / "a.safetensors")
    save_file(b, folder / "b.safetensors")
    return folder / "a.safetensors", folder / "b.safetensors"


def one(folder, pattern):
    (path,) = folder.glob(pattern)
    return path


def test_one_bad_element_in_48_million_stays_visible(tmp_path):
    shape, bad = (6000, 8000), (4321, 1234)
    entry = {"dtype": "BF16", "shape": shape, "data_offsets": [0, 2 * shape[0] * shape[1]]}
    header = json.dumps({"x": entry}).encode()
    for name, value in (("a", b"\x80\x3f"), ("b", b"\0\0")):
        with open(tmp_path / name, "wb") as file:  # sparse, so all but one element are 0
            file.write(struct.pack("<Q", len(header)) + header)
            file.truncate(8 + len(header) + entry["data_offsets"][1])
            file.seek(2 * (bad[0] * shape[1] + bad[1]), 1)
            file.write(value)
    irlens("compare", tmp_path / "a", tmp_path / "b", "--save-heatmaps", tmp_path, status=1)
    (plot,) = plots(one(tmp_path, "*.abs.png"))
    assert 9 <= errors(plot).sum() <= 16
    assert centre(errors(plot)) == pytest.approx((4321 / 6000, 1234 / 8000), abs=0.01)


def test_a_cell_takes_its_worst_error_and_darker_is_worse(tmp_path):
    b = np.ones((2, 240, 512), np.float32)
    a = b + np.float32(1e-3)
    a[0, 120, 128], a[1, 0, 256], a[1, 120, 384] = 101, np.nan, -np.inf
    a[1, 1, 256] = np.inf  # in the NaN's cell
    a[0, :3, :2] = b[0, :3, :2] = np.nan
    irlens("compare", *files(tmp_path, {"x": a}, {"x": b}), "--save-heatmaps", tmp_path, status=1)
    (plot,) = plots(one(tmp_path, "*.abs.png"))
    darkest = having(plot, (40, 10, 70))
    for mask, place in (
        (darkest, 0.25),
        (having(plot, NAN), 0.5),
        (having(plot, INFINITE), 0.75),
        (having(plot, EQUAL), 0),
    ):
        assert mask.sum() == 9 and centre(mask) == pytest.approx((place, place), abs=0.005)
    assert plot[-1, -1, 0] > 240


def test_the_plot_shows_how_errors_grow_with_the_reference(tmp_path):
    b = np.logspace(-3.9, 3.9, 5000)
    pair = files(tmp_path, {"x": b * 1.02}, {"x": b})
    irlens("compare", *pair, "--save-error-metrics-plot", tmp_path / "new/plots", status=1)
    absolute, relative = plots(one(tmp_path / "new/plots", "*.errors.png"))
    assert np.corrcoef(*np.nonzero(errors(absolute)))[0, 1] < -0.99
    rows, columns = np.nonzero(errors(relative))
    assert np.ptp(rows) < 6 and np.ptp(columns) > 0.7 * WIDTH


def test_any_shape_and_any_name_has_a_harmless_file_of_its_own(tmp_path):
    shapes = {"../up": (), "a/b": (0, 3), "a:b": (1000,), "A_B": (2, 1, 3, 1, 4, 1), "-rf": (1, 5)}
    shapes |= {"\x1b[2Jé" * 80: (3, 3)}
    b = {name: np.full(shape, 2**62, np.int64) for name, shape in shapes.items()}
    a = {name: np.asarray(value + 1) for name, value in b.items()}
    flags = ["--save-heatmaps", tmp_path / "out", "--show-heatmaps", "--show-error-metrics-plot"]
    shown = irlens("compare", *files(tmp_path, a, b), *flags, status=1).stdout
    assert "\x1b" not in shown and shown.count("Absolute error of") == 3
    saved = sorted((tmp_path / "out").glob("[!.]*"))
    assert len({path.name.lower() for path in saved}) == 2 * len(shapes)
    assert all(re.fullmatch(r"\d{3}_[\w.-]{1,100}\.(abs|rel)\.png", p.name, re.A) for p in saved)
    drawn = [errors(plots(path)[0]).mean() for path in saved[::2]]
    assert sorted(round(share) for share in drawn) == [0, 1, 1, 1, 1, 1]


def test_the_terminal_shows_each_kind_of_cell_in_its_place(tmp_path):
    b = np.ones((160, 640), np.float32)
    a = b.copy()
    a[15, 25], a[85, 305], a[159, 639], a[0, 0] = 11, np.nan, np.inf, 1.0002
    command = ["compare", *files(tmp_path, {"x": a}, {"x": b}), "--show-heatmaps"]
    plain = irlens(*command, status=1).stdout
    rows = re.findall(r" \|(.{64})\|$", plain, re.M)[:16]
    cells = {(y, x): c for y, row in enumerate(rows) for x, c in enumerate(row) if c != " "}
    assert cells == {(0, 0): ".", (1, 2): "@", (8, 30): "N", (15, 63): "I"}
    assert "greatest 10 at [15,25]; 1 NaN; 1 infinite" in plain
    colored = irlens(*command, "--color", status=1).stdout
    row = [line for line in colored.splitlines() if "48;5;" in line][1]
    patches = re.findall(r"48;5;(\d+)m", row)
    assert len(patches) == 64 and patches.count(patches[2]) == 1


def test_bad_requests_are_refused(tmp_path):
    pair = files(tmp_path, *[{"x": np.ones(3)}] * 2)
    assert "not a folder" in refusal("compare", *pair, "--save-heatmaps", pair[0])
    assert "a.safetensors" in refusal("compare", *pair, "--save-heatmaps", pair[0] / "below")
    assert "text report" in refusal("compare", *pair, "--show-heatmaps", "--format", "json")
