"""Results that PyTorch leaves to each kernel: seeds, workspaces and idle statistics."""

import pytest
import torch
from harness import check, irlens, verdicts
from torch_cases import Module, capture, run, save

# The CPU saves no statistics in inference, and CUDA saves an entry for each channel.
NORM = """irlens 1 fx
graph main {{
  input %x: f32[3,4]
  input %centre: f32[4]
  input %spread: f32[4]
  %y: f32[3,4], %mean: f32[{size}], %scale: f32[{size}] = aten.native_batch_norm(%x, none, none, \
%centre, %spread, training={training}, momentum=0.1, eps=1e-05)
  {rest}
}}
"""


def norm(folder, rest="output %y", size=4, training=False):
    """The model, and a capture of it in which the saved statistics are arbitrary."""
    torch.manual_seed(0)
    values = {"x": torch.randn(3, 4), "centre": torch.randn(4), "spread": torch.rand(4) + 1}
    x, centre, spread = (tensor.clone() for tensor in values.values())
    values["y"] = torch.nn.functional.batch_norm(x, centre, spread, training=training)
    model = folder / f"norm{size}.irl"
    model.write_text(NORM.format(size=size, training=str(training).lower(), rest=rest))
    return model, values | {"mean": torch.full((4,), torch.nan), "scale": torch.arange(4)}


def checked(model, values, status):
    return check(model, save(values, model.with_name("capture.safetensors")), status=status)


@pytest.mark.parametrize("size", [0, 4])
def test_one_that_nothing_reads_gets_no_verdict_and_is_no_gap(size, tmp_path):
    report = checked(*norm(tmp_path, size=size), status=0)
    assert list(report["values"]) == ["y"] and report["matched"]["unspecified"] == 2


def test_a_fault_beside_it_is_found(tmp_path):
    model, values = norm(tmp_path)
    assert verdicts(checked(model, values | {"y": values["y"] * 1.001}, status=1)) == {"y": "wrong"}


def test_statistics_that_were_measured_are_judged_though_nothing_reads_them(tmp_path):
    report = checked(*norm(tmp_path, training=True), status=1)
    assert verdicts(report) == {"mean": "wrong", "scale": "wrong"}


@pytest.mark.parametrize("size", [0, 4])
def test_one_that_is_returned_is_unchecked(size, tmp_path):
    report = checked(*norm(tmp_path, "output %y\n  output %scale", size), status=3)
    assert verdicts(report) == {"scale": "unchecked"}
    assert "reads it or returns it" in report["values"]["scale"]["reason"]


def test_one_that_a_node_reads_is_a_gap_whether_or_not_it_is_captured(tmp_path):
    model, values = norm(tmp_path, "%z: f32[3,4] = aten.add.Tensor(%y, %mean)\n  output %z")
    values |= {"mean": torch.zeros(4), "z": values["y"]}
    assert verdicts(checked(model, values, status=3)) == {"mean": "unchecked"}
    del values["mean"]
    assert verdicts(checked(model, values, status=3)) == {"z": "unchecked"}


def test_the_other_commands_take_the_shape_of_either_device(tmp_path):
    (for_cpu, values), (for_cuda, _) = norm(tmp_path, size=0), norm(tmp_path, size=4)
    inputs = {name: values[name] for name in ("x", "centre", "spread")}
    for model in (for_cpu, for_cuda):
        torch.testing.assert_close(run(model, inputs, tmp_path)["y"], values["y"])
        assert "0 errors, 0 warnings" in irlens("lint", model).stdout
        assert irlens("opt", model, "--passes", "infer-shapes").stderr == ""
    given = save(inputs, tmp_path / "given.safetensors")
    irlens("diff", "--numeric", for_cpu, for_cuda, "--inputs", given)


def test_what_an_embedding_bag_keeps_for_its_backward_pass(tmp_path):
    module = Module(lambda _, rows, table: torch.nn.functional.embedding_bag(rows, table))
    inputs = (torch.tensor([[0, 2], [1, 1]]), torch.randn(3, 4))
    torch.export.save(torch.export.export(module, inputs), tmp_path / "bag.pt2")
    values = capture(torch.export.load(tmp_path / "bag.pt2"), inputs)
    assert checked(tmp_path / "bag.pt2", values, status=0)["matched"]["unspecified"] == 3
