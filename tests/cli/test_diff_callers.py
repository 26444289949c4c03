"""What a caller would see of two graphs with the same nodes: names, ranges, keys and constants."""

import collections
import json

import pytest
import torch
from graphs import write_graph
from harness import irlens
from torch.export import Dim
from torch_cases import Module, round_trip


def changes(a, b, status=1):
    report = json.loads(irlens("diff", a, b, "--format=json", status=status).stdout)
    return [(change["kind"], change["text"]) for change in report["changes"]]


def graphs(folder, *bodies):
    return [write_graph(folder, body).rename(folder / f"{i}.irl") for i, body in enumerate(bodies)]


def programs(folder, *exports):
    """Each is a function, its inputs and their sizes. The first goes through IR text."""
    for i, (function, inputs, *sizes) in enumerate(exports):
        module = Module(lambda _, *given, function=function: function(*given))
        shapes = {"inputs": sizes[0]} if sizes else None
        program = torch.export.export(module, inputs, dynamic_shapes=shapes)
        torch.export.save(program, folder / f"{i}.pt2")
    (folder / "0.irl").write_text(round_trip(folder / "0.pt2", folder))
    irlens("diff", folder / "0.irl", folder / "0.pt2")
    return folder / "0.irl", folder / "1.pt2"


TWO = """input %{0}: f32[4]
input %{1}: f32[4]
%{2} = onnx.Sub(%{0}, %{1})
%{3} = onnx.Neg(%{2})
output %{2}
output %{3}"""


@pytest.mark.parametrize(
    "names, kinds",
    [("bayz", ["input"] * 2), ("abzy", ["output"] * 2), ("cayz", ["input"]), ("pqrs", [])],
)
def test_a_name_that_goes_to_another_end_is_a_change(names, kinds, tmp_path):
    pair = graphs(tmp_path, TWO.format(*"abyz"), TWO.format(*names))
    assert [kind for kind, _ in changes(*pair, status=int(bool(kinds)))] == kinds


@pytest.mark.parametrize("names, count", [("bapqr", 2), ("bcpqr", 0)])
def test_among_new_names_an_exchange_is_a_change_and_a_shift_is_not(names, count, tmp_path):
    body = "input %{0}: f32[4] input %{1}: f32[4] input %{2}: f32[4]\n"
    body += "%{3} = onnx.Sub(%{0}, %{1}) %{4} = onnx.Div(%{3}, %{2}) output %{4}"
    pair = graphs(tmp_path, body.format(*"abcyz"), body.format(*names))
    assert len(changes(*pair, status=int(bool(count)))) == count


@pytest.mark.parametrize("sizes, status", [("n?", 1), ("??", 1), ("mm", 0)])
def test_sizes_that_were_equal_must_stay_so(sizes, status, tmp_path):
    body = "input %a: f32[{}] input %b: f32[{}] %y = onnx.Add(%a, %b) output %y"
    pair = graphs(tmp_path, body.format(*"nn"), body.format(*sizes))
    assert len(changes(*pair, status=status)) == len(changes(*pair[::-1], status=status)) == status


@pytest.mark.parametrize("other, status", [("f32[?]", 1), ("f32[*]", 1), ("?", 0)])
def test_an_input_that_takes_other_shapes_is_a_change(other, status, tmp_path):
    bodies = (f"input %x: {kind}\n%y = onnx.Neg(%x)\noutput %y" for kind in ("f32[4]", other))
    assert len(changes(*graphs(tmp_path, *bodies), status=status)) == status


X = torch.ones(8, 2)


@pytest.mark.parametrize(
    "a, b, text",
    [
        (Dim("s", max=4096), Dim("t", max=8), "0..4096 → 0..8"),
        (Dim("s", min=4), Dim("s", min=6), "4.. → 6.."),
        (2 * Dim("s", max=9), 2 * Dim("s", max=7), "0..18 → 0..14"),
    ],
)
def test_a_range_is_part_of_the_graph(a, b, text, tmp_path):
    pair = programs(tmp_path, (torch.relu, (X,), ({0: a},)), (torch.relu, (X,), ({0: b},)))
    ((kind, said),) = changes(*pair)
    assert kind == "input" and said.endswith(text)
    dumped = json.loads(irlens("dump", pair[1], "--format=json").stdout)
    assert any(text.endswith(f" {r['least']}..{r['most'] or ''}") for r in dumped["ranges"])


def test_a_range_may_be_renamed_or_left_open(tmp_path):
    a, b = programs(tmp_path, *((torch.relu, (X,), ({0: Dim(name, max=9)},)) for name in "st"))
    irlens("diff", a, b)
    a.write_text("".join(line for line in a.open() if not line.startswith("range")))
    irlens("diff", a, b)


Pair = collections.namedtuple("Pair", "p q")
torch.utils._pytree._register_namedtuple(Pair, serialized_type_name="test_diff_callers.Pair")

# With the exit code of --numeric, which pairs by place where the containers are of other kinds.
CALLS = {
    "keys exchanged": (
        lambda x, n: {"a": -x, "b": x + 1},
        lambda x, n: {"b": -x, "a": x + 1},
        3,
        3,
    ),
    "a constant result": (lambda x, n: (-x, 3), lambda x, n: (-x, 4), 3, 3),
    "a constant argument": (lambda x, n: -x, lambda x, n: -x, 4, 3),
    "a container": (lambda x, n: Pair(-x, x + 1), lambda x, n: (-x, x + 1), 3, 0),
}


@pytest.mark.parametrize("case", CALLS)
def test_how_a_program_is_called_is_part_of_it(case, tmp_path):
    a, b, argument, numeric = CALLS[case]
    pair = programs(tmp_path, (a, (X, 3)), (b, (X, argument)))
    assert len(changes(*pair)) == 1
    irlens("diff", *pair, "--numeric", status=numeric)


def test_a_write_to_another_buffer_is_a_change(tmp_path):
    for name in "uv":

        def forward(self, x, name=name):
            before = self.u + self.v
            getattr(self, name).copy_(x)
            return before

        module = Module(forward, u=torch.zeros(8, 2), v=torch.zeros(8, 2))
        program = torch.export.export(module, (X,)).run_decompositions()
        torch.export.save(program, tmp_path / f"{name}.pt2")
    assert ("output", "writes: u → v") in changes(tmp_path / "u.pt2", tmp_path / "v.pt2")


def test_a_guard_on_sizes_is_part_of_a_program(tmp_path):
    def guarded(x, y):
        return x.sum() + y.sum() if x.shape[0] > y.shape[0] else x

    inputs, sizes = (X, X[:4].clone()), ({0: Dim.AUTO}, {0: Dim.AUTO})
    _, bound = programs(
        tmp_path, (lambda x, y: x.sum() + y.sum(), inputs, sizes), (guarded, inputs, sizes)
    )
    assert any(text.startswith("requires: ") for _, text in changes(tmp_path / "0.pt2", bound))
    assert irlens("diff", tmp_path / "0.pt2", bound, "--numeric", status=None).returncode in (1, 3)
    program = torch.export.export(
        Module(lambda _, x, y: guarded(x, y)), inputs, dynamic_shapes={"inputs": sizes}
    )
    torch.export.save(program.run_decompositions(), tmp_path / "core.pt2")
    assert "requires" not in irlens("diff", bound, tmp_path / "core.pt2", status=None).stdout
