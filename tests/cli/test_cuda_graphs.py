"""Captures that meet a CUDA graph. Recording and replaying are mocked, so no GPU is needed."""

import contextlib
from unittest import mock

import pytest
import torch
from capture_folders import read
from harness import listing
from torch import nn

import irlens
from irlens.state import fingerprint

pytestmark = pytest.mark.filterwarnings("error::irlens.CaptureWarning")
X = torch.linspace(-2, 2, 24).reshape(3, 8)


@contextlib.contextmanager
def recording():
    """A copy to the host would spoil the graph."""
    with (
        mock.patch("torch.cuda.is_current_stream_capturing", return_value=True),
        mock.patch("torch.Tensor.cpu", side_effect=AssertionError),
    ):
        yield


@pytest.fixture
def model():
    return nn.Sequential(nn.Linear(8, 8), nn.Tanh())


@pytest.fixture
def replays(monkeypatch):
    done = []
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", done.append)
    return done


def test_a_call_that_is_only_recorded_is_refused_at_once(model, tmp_path):
    with (
        pytest.raises(irlens.CaptureError, match=r"CUDA graph that is being recorded.*eagerly"),
        irlens.capture(model, tmp_path / "run"),
        recording(),
    ):
        model(X)
        pytest.fail("it went on")
    assert listing(tmp_path) == []


def test_after_an_eager_call_the_graph_is_recorded_untouched(model, tmp_path):
    with irlens.capture(model, tmp_path):
        y = model(X)
        with pytest.warns(irlens.CaptureWarning, match="being recorded"), recording():
            assert torch.equal(model(X), y)
            irlens.save("y", y)
        model(-X)
    assert listing(tmp_path) == ["0", "1"]
    assert list(read(tmp_path / "0")) == list(read(tmp_path / "1"))


def test_nothing_can_be_saved_while_a_graph_is_recorded(tmp_path):
    with pytest.raises(irlens.CaptureError, match="after a replay"), recording():
        irlens.save("x", X, tmp_path / "run")
    assert listing(tmp_path) == []


def test_a_replay_is_told_of_and_leaves_no_folder(model, replays, tmp_path):
    replay = torch.cuda.CUDAGraph.replay
    with (
        pytest.warns(match="no module was captured"),
        irlens.capture(model, tmp_path / "run"),
        pytest.warns(match="CUDA graph that is replayed"),
    ):
        torch.cuda.CUDAGraph.replay("graph")
    assert replays == ["graph"] and torch.cuda.CUDAGraph.replay == replay
    assert listing(tmp_path) == []


def test_a_graph_inside_the_model_is_not_replayed_again(model, replays, tmp_path):
    model[1].forward = lambda x: torch.cuda.CUDAGraph.replay("graph") or x.tanh()
    with pytest.warns(irlens.CaptureWarning) as told, irlens.capture(model, tmp_path):
        model(X)
    assert replays == ["graph"] and "no undisturbed run" in str(told[1].message)
    assert "1:output" in read(tmp_path)


def test_a_capture_with_no_step_leaves_no_earlier_one_to_pass_for_it(model, tmp_path):
    with irlens.capture(model, tmp_path):
        model(X)
    with pytest.warns(match="no module was captured"), irlens.capture(model, tmp_path):
        pass
    assert listing(tmp_path) == []


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_checksum_that_a_gpu_takes_shows_any_small_change(monkeypatch, dtype):
    monkeypatch.setattr("irlens.state.is_matrix_on_gpu", lambda tensor: True)
    weight = torch.linspace(1, 2, 24).reshape(2, 3, 4).to(dtype).mT
    nudged = weight.clone()
    nudged[1, 2, 0] = nudged[1, 2, 0].nextafter(nudged.max())
    others = [nudged, -weight, weight.flip(0), weight.flip(2), weight.roll(1, 1)]
    assert fingerprint(weight) == fingerprint(weight.contiguous())
    assert fingerprint(weight) not in map(fingerprint, others)
