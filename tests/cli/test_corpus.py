"""Real captures of Llama, GPT-2, BERT and ResNet, healthy and with known faults."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import onnxslim
import pytest
from harness import IRLENS, ROOT, STAND_IN, check, irlens, verdicts
from safetensors.numpy import load_file
from score import score

GENERATORS = ROOT / "tests/corpus"
ON_CPU = ["--device", "cpu"]
ARCHITECTURES = ["llama", "gpt2", "bert", "resnet"]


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
    assert share["blamed"] >= 0.99 and share["sparse"] >= 0.95
    assert share["explained"] >= 0.9 and share["not-misled"] >= 0.98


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
        irlens("opt", model, "--passes=fold-constants,cse,dce", "-o", tmp_path / "optimised.irl")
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
    ],
)
def test_a_capture_of_another_model_is_not_a_page_of_findings(corpus, model, other):
    capture = corpus / f"captures/{other}.healthy.all.safetensors"
    done = irlens("check", corpus / model, capture, status=3)
    assert done.stdout == "" and "another model" in done.stderr


def in_onnx_runtime(model, capture):
    session = onnxruntime.InferenceSession(model)
    tensors = load_file(capture)
    return session.run(None, {x.name: tensors[x.name] for x in session.get_inputs()})[0]


@pytest.mark.parametrize("dtype, tolerance", [("f32", 1e-5), ("f16", 1e-2)])
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_the_default_pipeline_keeps_the_results(corpus, tmp_path, name, dtype, tolerance):
    model, optimised = corpus / f"{name}-{dtype}.onnx", tmp_path / "optimised.onnx"
    irlens("lint", model)
    irlens("opt", model, "--verify", "-o", optimised)
    irlens("opt", model.with_suffix(".pt2"), "--verify")
    onnx.checker.check_model(optimised, full_check=True)
    assert len(onnx.load(optimised).graph.node) < 0.7 * len(onnx.load(model).graph.node)
    capture = corpus / f"captures/{model.name}.healthy.layers.safetensors"
    before, after = (in_onnx_runtime(m, capture).astype(float) for m in (model, optimised))
    assert np.abs(after - before).max() < tolerance * np.abs(before).max()


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_model_is_equivalent_to_its_export_and_its_optimised_forms(corpus, tmp_path, name):
    model = corpus / f"{name}-f32.onnx"
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "extended.onnx")
    onnxruntime.InferenceSession(model, options)
    onnx.save(onnxslim.slim(onnx.load(model)), tmp_path / "slim.onnx")
    for a, b in [
        (model.with_suffix(".pt2"), model),
        (model, tmp_path / "extended.onnx"),
        (model, tmp_path / "slim.onnx"),
    ]:
        found = json.loads(irlens("diff", a, b, "--numeric", "--format=json").stdout)["numeric"]
        assert found["equivalent"] and {r["verdict"] for r in found["regions"]} <= {"ok"}
        # The smallest attention block here, BERT's in the .pt2, has 16 nodes.
        assert all(len(r[side]) <= 12 for r in found["regions"] for side in ("a_nodes", "b_nodes"))


def test_a_rotary_table_from_f16_frequencies_is_not_the_f32_models(corpus):
    """model.half() rounds inv_freq too, and the export folds the table from that."""
    done = irlens(
        "diff", corpus / "llama-f32.pt2", corpus / "llama-f16.onnx", "--numeric", status=1
    )
    assert "in LlamaRotaryEmbedding" in done.stdout


def test_the_history_of_a_real_pipeline_and_a_fold_of_its_layers(corpus, tmp_path):
    irlens("opt", corpus / "gpt2-f32.onnx", "--dump-dir", tmp_path, "--dump-changed")
    assert "8 nodes became 1 onnx.Gelu \u00d72" in irlens("diff", tmp_path, status=1).stdout
    for model in ("llama-f32.pt2", "gpt2-f32.onnx", "bert-f32.onnx"):
        folded = irlens("dump", corpus / model, "--fold").stdout
        assert "repeat 2 times" in folded and "except" not in folded


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_capture_of_another_export_is_matched_by_content_and_not_by_name(corpus, name):
    for model, other in [("onnx", "pt2"), ("pt2", "onnx")]:
        capture = corpus / f"captures/{name}-f32.{other}.healthy.all.safetensors"
        report = check(corpus / f"{name}-f32.{model}", capture)
        assert not verdicts(report) and report["summary"]["ok"] > 30
