"""A file is known by its content: dumps and captures notice a model that has been replaced."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from harness import IRLENS, irlens, refusal
from library import Library, Refused

import irlens as package
from irlens.cli import main

X = np.linspace(-1, 1, 16, dtype="f4").reshape(2, 8)
CHANGED = "has changed since this text was written"


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")


def weight(seed):
    return np.random.default_rng(seed).standard_normal((8, 8), "f4")


def export(kind, seed=0, activation="Tanh", bias=0.5, name=None, note=""):
    """Returns the file's name. An "external" model has its weight in a file of its own."""
    name = name or ("m.pt2" if kind == "pt2" else "m.onnx")
    w, b = weight(seed), np.full(8, bias, "f4")
    if kind == "pt2":
        linear = torch.nn.Linear(8, 8)
        linear.weight.data, linear.bias.data = torch.tensor(w).t(), torch.tensor(b)
        model = torch.nn.Sequential(linear, getattr(torch.nn, activation)())
        program = torch.export.export(model, (torch.tensor(X),))
        torch.export.save(program, name, extra_files={"note": note})
        return name
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 18]> g (float[2,8] x) => (float[2,8] y)'
        f"{{ h = Gemm(x, w, b)  y = {activation}(h) }}"
    )
    model.doc_string = note
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, (w, b), "wb"))
    Path(f"{name}.data").unlink(missing_ok=True)
    external = {"location": f"{name}.data", "size_threshold": 100}
    onnx.save(model, name, save_as_external_data=kind == "external", **external)
    return name


def capture(model, folder="run"):
    assert main([model, "-o", folder]) == 0


KINDS = pytest.mark.parametrize("kind", ["onnx", "external", "pt2"])


@KINDS
def test_no_dump_gets_the_weights_of_a_later_export(kind):
    model = export(kind)
    irlens("dump", model, "-o", "saved.irl")
    Path("printed.irl").write_text(irlens("dump", model).stdout)
    irlens("opt", model, "--passes", "cse,dce", "--dump-dir", "dumps")
    export(kind, note="the same again")
    irlens("diff", "saved.irl", model)
    irlens("diff", "dumps", "--numeric")

    export(kind, seed=1)
    for text in "saved.irl", "printed.irl":
        assert CHANGED in irlens("diff", text, model, status=3).stdout
    for command in "diff saved.irl printed.irl --numeric", "diff dumps --numeric", "opt saved.irl":
        assert CHANGED in refusal(*command.split())
    assert CHANGED in refusal("run", "saved.irl", "-o", "y.npz")
    assert CHANGED in refusal("dump", "saved.irl")
    assert CHANGED in irlens("diff", "dumps", status=3).stdout
    assert CHANGED in irlens("lint", "saved.irl", status=None).stdout
    irlens("dump", "saved.irl", "--fold")


def test_the_last_element_of_a_large_weight_counts():
    w = np.zeros(5_000_000, "f4")  # which is read in several pieces
    for last in 0, 1:
        w[-1] = last
        graph = onnx.helper.make_graph([], "g", [], [], [onnx.numpy_helper.from_array(w, "w")])
        onnx.save(onnx.helper.make_model(graph), "m.onnx")
        irlens("dump", "m.onnx", "-o", f"{last}.irl")
    irlens("dump", "1.irl")
    assert CHANGED in refusal("dump", "0.irl")


@KINDS
def test_a_capture_is_not_held_against_a_replaced_model(kind):
    model = export(kind)
    capture(model)
    export(kind, note="the same again")
    irlens("check", "run")
    for change, cause in [
        ({"seed": 1}, r"its weight '(w|p_0_weight)' has other values"),
        ({"bias": 0.25}, r"its weight '(b|p_0_bias)' has other values"),
        ({"activation": "Sigmoid"}, "its graph is another"),
    ]:
        export(kind, **change)
        for operands in ["run"], [model, "run"], [model, "run/000.safetensors"]:
            assert re.search(f"has been replaced since.*{cause}", refusal("check", *operands))
    assert "replaced" in refusal("extract", model, "h", "--capture", "run", "-o", "case")


@pytest.mark.parametrize("change", [("float[", "float16["), ("0.5", "0.25"), ("Tanh", "Sin")])
def test_a_graph_without_weights_is_known_too(change):
    text = """<ir_version: 9, opset_import: ["": 18, "own": 1]>
        g (float[8] x) => (float[8] y) { y = own.F(x) }
        <domain: "own", opset_import: ["": 18]>
        F <slope: float = 0.5> (a) => (b)
        { t = Tanh(a)  b = LeakyRelu<alpha: float = @slope>(t) }"""
    onnx.save(onnx.parser.parse_model(text), "m.onnx")
    capture("m.onnx")
    onnx.save(onnx.parser.parse_model(text.replace(*change)), "m.onnx")
    assert "its graph is another" in refusal("check", "run")


@pytest.mark.parametrize("results", ["r.safetensors", "r.npz", "r.json", "folder"])
def test_the_results_of_a_run_know_their_weights(results):
    irlens("run", export("onnx"), "--all", "-o", results)
    irlens("check", export("external", note="the same again"), results)
    irlens("check", export("onnx", activation="Sigmoid"), results, status=1)
    assert "its weight 'w' has other values" in refusal("check", export("onnx", seed=1), results)


def test_an_eager_capture_tells_another_checkpoint_from_a_faulty_weight():
    def layers(seed):
        torch.manual_seed(seed)
        return torch.nn.Sequential(*(torch.nn.Linear(8, 8) for _ in range(3)))

    def check(port, status):
        with torch.no_grad(), package.capture(port, "run", rerun=False):
            port(torch.tensor(X).to(port[0].weight.dtype))
        return irlens("check", "m.pt2", "run", status=status).stderr

    torch.export.save(torch.export.export(layers(0), (torch.tensor(X),)), "m.pt2")
    check(layers(0), 0)
    check(layers(0).bfloat16(), 0)
    assert "'0.weight' and 2 more of its weights have other values" in check(layers(1), 2)
    one_other, transposed = layers(0), layers(0)
    one_other[1] = layers(1)[1]
    for layer in transposed:
        layer.weight.data = layer.weight.data.t()
    check(one_other, 1), check(transposed, 1)

    constant = layers(0)
    for layer in constant:
        torch.nn.init.constant_(layer.weight, 1.0039)  # which bf16 rounds as badly as it can
    torch.export.save(torch.export.export(constant, (torch.tensor(X),)), "m.pt2")
    assert "other values" not in check(constant.bfloat16(), None)


def test_a_port_may_fold_gains_into_weights_that_keep_their_names():
    def blocks(seed):
        torch.manual_seed(seed)
        kinds = [lambda: torch.nn.RMSNorm(8), lambda: torch.nn.Linear(8, 8)] * 5
        model = torch.nn.Sequential(*(kind() for kind in kinds))
        for norm in model[::2]:
            torch.nn.init.uniform_(norm.weight, 0.5, 3)
        return model

    def check(port, status):
        with torch.no_grad():
            for norm, linear in zip(port[::2], port[1::2], strict=True):
                linear.weight *= norm.weight
                norm.weight.fill_(1)
            with package.capture(port, "run", only="[13579]"):
                port(torch.tensor(X))
        return irlens("check", "m.pt2", "run", status=status).stderr

    torch.export.save(torch.export.export(blocks(0), (torch.tensor(X),)), "m.pt2")
    check(blocks(0), 0)
    faulty, other = blocks(0), blocks(1)
    faulty[1].bias.data += 1
    check(faulty, 1)
    other[8], other[9] = blocks(0)[8:]  # whose pass confirms none of the weights before it
    assert "'1.weight' and 3 more of its weights have other values" in check(other, 2)


def test_another_file_may_be_a_rewrite_but_not_have_other_weights():
    capture(export("onnx"))
    irlens("check", export("external", name="copy.onnx"), "run")
    irlens("check", export("onnx", activation="Sigmoid", name="rewritten.onnx"), "run", status=1)
    assert "not the model" in refusal("check", export("onnx", seed=1, name="later.onnx"), "run")


@pytest.mark.parametrize("kind, value, file", [("onnx", "h", "onnx"), ("pt2", "linear", "irl")])
def test_a_case_knows_its_model(kind, value, file):
    for seed, folder in enumerate(["case", "other"]):
        irlens("extract", export(kind, seed), value, "-o", folder)
    irlens("check", "case")
    swapped = "model.onnx" if kind == "onnx" else "weights.safetensors"
    shutil.copy(f"other/{swapped}", "case")
    assert re.search(f"model.{file}.*(replaced|changed) since", refusal("check", "case"))


def test_the_library_records_and_holds_the_digests():
    library, model = Library(), export("onnx")
    h = X @ weight(0) + np.float32(0.5)
    library.record("run", {"x": X, "h": h, "y": np.tanh(h)}, graph=os.path.abspath(model))
    loaded = library.load(model)
    assert library.judge("check", loaded, "run").status == 0
    os.replace(export("onnx", seed=1, name="new.onnx"), model)
    assert library.judge("check", loaded, "run").status == 0  # it still has what it loaded
    loaded = library.load(model)
    with pytest.raises(Refused, match="has been replaced since"):
        library.judge("check", loaded, "run")
    export("onnx", seed=2)
    with pytest.raises(Refused, match="m.onnx: it changed while it was being read"):
        library.print(loaded)
    assert "../m.onnx" in refusal("check", "run")
    library.close()


def test_a_project_may_be_copied_or_moved(tmp_path):
    model = export("external")
    for step in "01":
        Path("in", step).mkdir(parents=True)
        np.save(f"in/{step}/x.npy", X)
    assert main([model, "--inputs", "in", "-o", "out/run"]) == 0
    irlens("dump", model, "-o", "out/m.irl")
    irlens("opt", os.path.abspath(model), "--dump-dir", "out/dumps")
    for name in "ab":
        package.dump_graph(onnx.load(model), name, folder="out/graphs")
    stored = [path for path in Path("out").rglob("*") if path.is_file()]
    assert not [path for path in stored if bytes(tmp_path) in path.read_bytes()]

    copy = shutil.copytree(".", tmp_path / "copy", copy_function=shutil.copyfile)
    export("external", seed=1)
    (tmp_path / "link.irl").symlink_to(copy / "out/m.irl")
    irlens("check", copy / "out/run")
    irlens("check", copy / "out/run/1")
    irlens("check", tmp_path / "link.irl", copy / "out/run")
    irlens("diff", copy / "out/dumps", "--numeric")
    irlens("diff", copy / "out/graphs/000_a.irl", copy / model)
    os.remove(copy / model)
    assert "m.onnx, is not there" in refusal("check", copy / "out/run")


@pytest.mark.parametrize("command", ["dump", "opt"])
def test_a_text_that_is_redirected_to_another_folder_keeps_its_weights(command):
    os.makedirs("far/away")
    irlens("dump", export("onnx"), "-o", "m.irl")
    with open("far/away/m.irl", "w") as file:
        subprocess.run([IRLENS, command, "m.irl"], stdout=file, check=True)
    irlens("diff", "far/away/m.irl", "m.onnx")


def test_a_model_that_changes_under_a_capture_spoils_it(monkeypatch, capfd):
    model = export("onnx")
    monkeypatch.setattr("irlens.folder.Step.close", lambda step: step.flush() or export("onnx", 1))
    assert main([model, "-o", "run"]) == 2
    assert "changed while it was being captured" in capfd.readouterr().err
    assert json.loads(irlens("check", export("onnx"), "run", "--format=json", status=3).stdout)


@pytest.mark.long  # the sanitizers cannot be preloaded over
@pytest.mark.parametrize(
    "command",
    [
        "check model.onnx capture.safetensors",
        "compare wrong.safetensors capture.safetensors --save-heatmaps new",
        "diff dumps --numeric --inputs x.npy",
        "dump model.pt2 -o new.irl",
        "extract model.onnx q --capture wrong.safetensors -o new",
        "lint model.onnx",
        "opt model.onnx -o new.onnx",
        "quant deflated.npz --to f16",
        "run model.onnx --inputs x.npy -o new",
        "show tensors.pt",
    ],
)
@pytest.mark.parametrize("mishap", ["rewritten", "replaced"])
def test_a_file_that_changes_while_it_is_read_gives_no_result(samples, command, mishap):
    shutil.copytree(samples, ".", dirs_exist_ok=True)
    shim = IRLENS.parent / "tests/mishaps/libmishaps.so"
    environment = os.environ | {"LD_PRELOAD": str(shim), "MISHAP": f"{mishap} 1"}
    done = subprocess.run([IRLENS, *command.split()], env=environment, capture_output=True)
    assert (done.returncode, done.stdout) == (2, b"") and not list(Path().glob("new*"))
    assert done.stderr.endswith(b"it changed while it was being read\n")
