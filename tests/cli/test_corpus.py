"""Real captures of Llama, GPT-2, BERT and ResNet, healthy and with known faults."""

import json
import shutil
import subprocess
import sys

import pytest
from harness import IRLENS, ROOT, STAND_IN, irlens
from score import score

GENERATORS = ROOT / "tests/corpus"
ON_CPU = ["--device", "cpu"]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    subprocess.run([sys.executable, GENERATORS / "make_corpus.py", folder], check=True)
    yield folder
    shutil.rmtree(folder)


@pytest.mark.skipif(not STAND_IN.exists(), reason="this build has no CUDA")
def test_cuda_gives_the_cpus_totals_on_the_stand_in(corpus, tmp_path, monkeypatch):
    """The stand-in is slow, so this takes every fifth case."""
    for path in corpus.iterdir():
        if path.name != "cases.json":
            (tmp_path / path.name).symlink_to(path)
    (tmp_path / "cases.json").write_text(
        json.dumps(json.loads((corpus / "cases.json").read_text())[::5])
    )
    monkeypatch.setenv("LD_LIBRARY_PATH", str(STAND_IN))
    assert score(str(IRLENS), tmp_path, ["--device", "cuda"]) == score(
        str(IRLENS), tmp_path, ON_CPU
    )


def test_no_false_alarm_and_the_faulty_node_is_blamed(corpus):
    share = {name: met / tried for name, (met, tried) in score(str(IRLENS), corpus, ON_CPU).items()}
    assert share["healthy"] == 1
    assert share["blamed"] >= 0.96 and share["sparse"] >= 0.95 and share["not-misled"] >= 0.98


def test_correct_kernels_on_hard_data_raise_no_alarm(tmp_path):
    subprocess.run([sys.executable, GENERATORS / "make_hard_cases.py", tmp_path], check=True)
    clean, tried = score(str(IRLENS), tmp_path, ON_CPU)["healthy"]
    assert clean == tried


def test_each_model_comes_back_from_its_text_and_runs_the_same(corpus, tmp_path):
    models = [*corpus.glob("*.onnx"), *corpus.glob("*.pt2")]
    assert len(models) == 20
    text, out = tmp_path / "model.irl", tmp_path / "out.safetensors"
    for model in models:
        irlens("dump", model, "-o", text)
        assert irlens(
            "dump", text
        ).stdout == text.read_text() and "?" not in text.read_text().replace("in ?", "")
        irlens("opt", model, "-o", tmp_path / "optimised.irl")
        results = []
        for source, flags in [
            (model, ["--all"]),
            (text, ["--all"]),
            (model, []),
            (tmp_path / "optimised.irl", []),
        ]:
            capture = corpus / f"captures/{model.name}.healthy.layers.safetensors"
            irlens("run", source, "--inputs", capture, *flags, "-o", out)
            results.append(out.read_bytes())
        assert results[0] == results[1] and results[2] == results[3], model.name


@pytest.mark.parametrize(
    "model, other",
    [
        ("llama-f32.pt2", "gpt2-f32.pt2"),
        ("bert-f32.onnx", "resnet-f32.onnx"),
        ("gpt2-f32.onnx", "gpt2-f32.pt2"),
    ],
)
def test_a_capture_of_another_model_is_not_a_page_of_findings(corpus, model, other):
    capture = corpus / f"captures/{other}.healthy.all.safetensors"
    done = irlens("check", corpus / model, capture, status=3)
    assert done.stdout == "" and "another model" in done.stderr
