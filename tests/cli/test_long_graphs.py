"""No command needs more stack for a longer graph, or for a wider node."""

import resource

import pytest
from graphs import write_graph
from harness import irlens
from long_graphs import COMMANDS, GRAPHS, idle_chain, write_case

SIZE, STACK = 6000, 256 << 10  # under 48 bytes for each node

pytestmark = pytest.mark.long  # the sanitizers' frames are far larger


def on_a_small_stack(*arguments, **options):
    def limit():
        resource.setrlimit(resource.RLIMIT_STACK, (STACK, STACK))

    return irlens(*arguments, "--device=cpu", status=None, preexec_fn=limit, **options)


@pytest.mark.parametrize("graph", GRAPHS)
def test_every_command(graph, tmp_path):
    write_case(tmp_path, graph, SIZE)
    for command in COMMANDS:
        done = on_a_small_stack(*command.split(), cwd=tmp_path)
        assert done.returncode in (0, 1), (command, done.stderr)


def test_the_cause_is_sought_along_a_long_span(tmp_path):
    write_case(tmp_path, idle_chain, SIZE)
    done = on_a_small_stack("check", "model", "wrong.safetensors", cwd=tmp_path)
    assert done.returncode == 1


@pytest.mark.parametrize("term", ["+1", "*1", "//1", "+n", "*n", "//n", "-m{}"])
def test_a_long_size(term, tmp_path):
    size = "n" + "".join(term.format(i) for i in range(SIZE))
    model = write_graph(tmp_path, f"input %x: f32[{size}] %y = onnx.Neg(%x) output %y")
    known = {"+1": f"n+{SIZE}", "*1": "n", "//1": "n", "+n": f"{SIZE + 1}*n"}
    done = on_a_small_stack("opt", model, "--passes=infer-shapes")
    assert done.returncode == 0 and f"%y: f32[{known.get(term, '')}" in done.stdout
