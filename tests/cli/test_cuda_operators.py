"""The operators that only a CUDA export has: as GPUs computed them, and as references do."""

import re

import pytest
import torch
from cuda_operators import CASES
from cuda_references import by_reference
from harness import FINDINGS, ROOT, check, irlens, refusal, verdicts
from safetensors.torch import load_file
from torch_cases import Module, run, save

# Nodes of small models, cut down to a head or a few channels, with PyTorch 2.11 and CUDA 13.0.
# They are an H100's, or an H200's if the name says so.
RECORDINGS = ROOT / "tests/gpu/recorded/operators"
RECORDED = sorted(RECORDINGS.glob("*.irl"))


class Case:
    def __init__(self, name, folder):
        self.text, self.inputs, self.results = by_reference(CASES[name])
        self.folder, self.output = folder, "y_0"

    def model(self):
        (self.folder / "model.irl").write_text(self.text)
        return self.folder / "model.irl"

    def check(self, status, **changed):
        values = save(self.inputs | self.results | changed, self.folder / "capture.safetensors")
        return check(self.model(), values, status=status)


def shrunk(x):
    return (x.double() * (0.8 if x.element_size() == 1 else 0.95)).to(x.dtype)


@pytest.mark.parametrize("model", RECORDED, ids=lambda model: model.stem)
def test_what_a_gpu_gave_is_clean_and_a_wrong_scale_in_it_is_not(model, tmp_path):
    capture = model.with_suffix(".safetensors")
    judged, values = check(model, capture, status=0)["values"], load_file(capture)
    scaled = save(values | {name: shrunk(values[name]) for name in judged}, tmp_path / capture.name)
    assert "y" in judged and verdicts(check(model, scaled)) == dict.fromkeys(judged, "wrong")


def recording(name):
    return RECORDINGS / f"{name}.irl", RECORDINGS / f"{name}.safetensors"


@pytest.mark.parametrize(
    ("name", "term"),
    [
        ("h200_efficient_padded", "overflowed_mask"),
        ("h200_cudnn_padded", "overflowed_mask"),
        ("h200_attention_padded", "finite_mask"),
    ],
)
def test_a_row_of_padding_has_two_answers_and_the_other_rows_stay_sharp(name, term, tmp_path):
    model, capture = recording(name)
    assert check(model, capture, status=0)["values"]["y"]["terms"] == [term]
    for row, factor, offset in ((0, 1, 0.25), (-1, 1.05, 0)):
        values = load_file(capture)
        values["y"][:, :, row] = values["y"][:, :, row] * factor + offset
        assert verdicts(check(model, save(values, tmp_path / capture.name)))["y"] in FINDINGS


def test_plain_attention_may_give_what_the_efficient_kernel_gave_for_padding(tmp_path):
    model, capture = recording("h200_efficient_padded")
    head = model.read_text().partition("  %y:")[0]
    node = "%y = aten.scaled_dot_product_attention(%x_0, %x_1, %x_2, %x_3)"
    (tmp_path / model.name).write_text(f"{head}  {node}\n  output %y\n}}\n")
    values = {name: x for name, x in load_file(capture).items() if name != "totals"}
    check(tmp_path / model.name, save(values, tmp_path / capture.name), status=0)


@pytest.mark.parametrize(
    ("starts", "status", "verdict"),
    [([0, 9, 17], 1, "wrong"), ([0, 8, 16], 3, "unchecked"), ([0, 99, 17], 3, "unchecked")],
)
def test_packed_sequences_are_cut_where_their_offsets_say(starts, status, verdict, tmp_path):
    model, capture = recording("h200_flash_packed")
    values = load_file(capture) | {"x_4": torch.tensor(starts, dtype=torch.int32)}
    report = check(model, save(values, tmp_path / capture.name), status=status)
    assert verdicts(report)["y"] == verdict


def test_a_mask_from_the_bottom_right_is_not_judged_with_more_queries_than_keys():
    done = irlens("check", *recording("not_clean/h200_efficient_few_keys"), status=3)
    assert "more queries than keys" in done.stdout


def test_block_scales_that_cublas_read_past_are_found():
    """It takes each block's two scales to be padded to four, so only the first block is right."""
    done = irlens("check", *recording("not_clean/h200_unpadded_block_scales"), status=1)
    assert "right but for [:, 128:256]" in done.stdout


@pytest.mark.parametrize("name", CASES)
def test_a_right_result_is_clean_and_a_wrong_scale_in_it_is_not(name, tmp_path):
    case = Case(name, tmp_path)
    judged = case.check(status=0)["values"]
    assert case.output in judged
    assert "0 errors" in irlens("lint", case.model(), status=None).stdout
    scaled = {name: shrunk(case.results[name]) for name in judged if case.results[name].numel()}
    found = verdicts(case.check(status=1, **scaled))
    assert all(found[name] in FINDINGS for name in scaled), found


@pytest.mark.parametrize("name", [name for name in CASES if not re.search("spare|padded", name)])
def test_run_gives_it_too(name, tmp_path):
    case = Case(name, tmp_path)
    ours, theirs = run(case.model(), case.inputs, tmp_path)[case.output], case.results[case.output]
    unit = max(torch.finfo(theirs.dtype).eps, 1e-3) if theirs.is_floating_point() else 0
    assert ours.dtype == theirs.dtype
    room = unit * theirs.double().abs().max().item()
    torch.testing.assert_close(ours.double(), theirs.double(), rtol=0, atol=room)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("flash, causal, few queries", "is_causal=true", "is_causal=false"),
        ("efficient, causal, few queries", "is_causal=true", "is_causal=false"),
        ("cudnn, causal, few keys", "is_causal=true", "is_causal=false"),
        ("efficient, top left, few queries", "custom_mask_type=1", "custom_mask_type=2"),
        ("efficient, bottom right, few queries", "custom_mask_type=2", "custom_mask_type=1"),
        ("efficient, window, few queries", "window_size=3", "window_size=4"),
        ("flash, window, few queries", "window_size_left=2", "window_size_left=3"),
        ("flash, window, few keys", "window_size_right=1", "window_size_right=0"),
        ("flash", "scale=0.2", "scale=0.202"),
        ("efficient", "scale=0.2", "scale=0.2002"),
        ("cudnn", "scale=0.2", "scale=0.202"),
        ("cudnn, bias", "%x_3, compute", "none, compute"),
        ("cudnn norm", "epsilon=0.001", "epsilon=1e-05"),
        ("by row, bias, fast", "%x_4, none", "none, none"),
    ],
)
def test_a_kernel_that_misreads_an_argument_is_found(name, old, new, tmp_path):
    case = Case(name, tmp_path)
    assert old in case.text
    case.text = case.text.replace(old, new)
    assert verdicts(case.check(status=1))[case.output] == "wrong"


def test_transposed_block_scales_are_found(tmp_path):
    case = Case("by square blocks", tmp_path)
    assert verdicts(case.check(status=1, x_3=case.inputs["x_3"].T)) == {case.output: "wrong"}


@pytest.mark.parametrize(
    "name", [name for name in CASES if name.startswith(("by", "recipe", "sc"))]
)
def test_one_scale_that_is_a_tenth_too_large_is_found(name, tmp_path):
    case = Case(name, tmp_path)
    scales = case.inputs["x_3"].clone()
    scales.view(-1)[0] *= 1.1
    assert verdicts(case.check(status=1, x_3=scales))[case.output] in FINDINGS


def test_rows_past_the_last_group_may_hold_anything_and_those_before_may_not(tmp_path):
    case = Case("spare rows", tmp_path)
    y = case.results[case.output].clone()
    y[20:22], y[22:] = torch.nan, 1e30
    case.check(status=0, **{case.output: y})
    y[19] = 0
    assert verdicts(case.check(status=1, **{case.output: y})) == {case.output: "wrong"}


def test_what_is_computed_from_such_rows_is_a_gap_unless_they_are_captured(tmp_path):
    case = Case("spare rows", tmp_path)
    y, case.results = case.results[case.output], {}
    case.text = case.text.replace(
        f"output %{case.output}", f"%z = aten.neg(%{case.output})\noutput %z"
    )
    assert verdicts(case.check(status=3, z=-y)) == {"z": "unchecked"}


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("flash, causal, few keys", "dropout_p=0.0", "dropout_p=0.5", "dropout is random"),
        ("cudnn, forward", "none, none, none", "none, %x_0, %x_0", "packed sequences"),
        ("efficient, top left, few keys", "type=1", "type=3", "no custom_mask_type 3"),
        ("lstm cell, bare", "(%x_0,", "(%x_2,", "not 4 times as wide"),
    ],
)
def test_what_cannot_be_computed_is_refused(name, old, new, words, tmp_path):
    case = Case(name, tmp_path)
    case.text = case.text.replace(old, new)
    assert words in refusal("run", case.model(), "-o", tmp_path / "y.safetensors")


@pytest.mark.parametrize(
    ("op", "flags"),
    [("cudnn_batch_norm", [True]), ("native_batch_norm", [True]), ("_batch_norm_with_update", [])],
)
def test_a_batch_norm_in_training_writes_to_its_running_statistics(op, flags, tmp_path):
    def updated(norm, flags, *operands):
        norm(*operands, *flags, 0.25, 1e-3)
        return operands[3] + operands[4]

    given = tuple(x.clone() for x in by_reference(CASES["cudnn norm"]).inputs.values())
    module = Module(lambda _, *x: updated(getattr(torch.ops.aten, op), flags, *x))
    program = torch.export.export(module, given)
    torch.export.save(program, tmp_path / "model.pt2")
    inputs = dict(zip(program.graph_signature.user_inputs, given, strict=True))
    ours = run(tmp_path / "model.pt2", inputs, tmp_path)["add"]
    torch.testing.assert_close(ours, updated(torch.native_batch_norm, [True], *given))
