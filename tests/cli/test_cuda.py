"""The CUDA backend, on the stand-in driver. The operator tests run on it too: see harness.py."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from graphs import EXAMPLE, EXAMPLE_CAPTURE
from harness import IRLENS, STAND_IN, irlens, refusal, with_stand_in
from onnx import helper, numpy_helper
from onnx_cases import declare, load_tensors, make_model, save_tensors

pytestmark = pytest.mark.skipif(not STAND_IN.exists(), reason="this build has no CUDA")

BUILD = IRLENS.parent
CHECK_EXAMPLE = "check", EXAMPLE, EXAMPLE_CAPTURE
GEMM = "cublasDgemmStridedBatched"


class Layer:
    """A lookup, a product and a softmax in f16 or f32, with NumPy's results as their capture."""

    def __init__(self, folder, rows=6, width=8, dtype="f4"):
        random = np.random.default_rng(0)
        table, w = ((random.standard_normal((n, width)) / 2).astype(dtype) for n in (9, width))
        ids = random.integers(9, size=rows)
        product = (table[ids].astype("f8") @ w).astype(dtype)
        weights = np.exp(product.astype("f8"))
        y = (weights / weights.sum(-1, keepdims=True)).astype(dtype)
        nodes = [
            helper.make_node("Gather", ["table", "ids"], ["x"]),
            helper.make_node("MatMul", ["x", "w"], ["product"]),
            helper.make_node("Softmax", ["product"], ["y"]),
        ]
        stored = [numpy_helper.from_array(table, "table"), numpy_helper.from_array(w, "w")]
        self.model, self.folder = folder / "layer.onnx", folder
        onnx.save(make_model(nodes, [declare("ids", ids)], weights=stored), self.model)
        self.values = {"ids": ids, "x": table[ids], "product": product, "y": y}
        self.bytes = sum(x.nbytes for x in (table, w, *self.values.values()))
        self.capture = save_tensors(folder / "capture.safetensors", self.values)

    def spoil_y(self):
        save_tensors(self.capture, self.values | {"y": self.values["y"][::-1]})
        return self

    def check(self, device, status=None, **scene):
        command = "check", self.model, self.capture, "--format", "json", "--device", device
        return irlens(*command, status=status, env=with_stand_in(**scene))

    def run(self, device, out, **scene):
        command = "run", self.model, "--inputs", self.capture, "-o", out, "--device", device
        return irlens(*command, status=None, env=with_stand_in(**scene))


def outcome(done):
    report = json.loads(done.stdout)
    return report["device"], [value["verdict"] for value in report["values"]]


def calls(log):
    return [line.split() for line in log.read_text().splitlines()]


def devices(**scene):
    return irlens("list", "devices", env=with_stand_in(**scene)).stdout.splitlines()[1:]


@pytest.fixture(scope="module")
def opening(tmp_path_factory):
    """The calls of opening a device, testing it and closing it."""
    log = tmp_path_factory.mktemp("opening") / "log"
    devices(log=log)
    return calls(log)


def test_auto_takes_the_gpu_and_says_so(tmp_path):
    done = irlens(*CHECK_EXAMPLE, "--device", "auto", status=1, env=with_stand_in())
    assert "computed on cuda:0 (stand-in" in done.stdout and done.stderr == ""
    assert done.stdout.startswith("wrong  %h.1.act.tanh") and "1 wrong, 30 inh" in done.stdout
    assert "computed on cuda:0" in Layer(tmp_path).run("gpu", tmp_path / "y.safetensors").stdout


def test_with_no_gpu_auto_takes_the_cpu_and_cuda_is_refused(tmp_path):
    done = Layer(tmp_path).check("auto", status=0, devices="")
    assert outcome(done)[0] == "cpu" and done.stderr == ""
    reason = refusal(*CHECK_EXAMPLE, "--device", "cuda", env=with_stand_in(devices=""))
    assert "CUDA_ERROR_NO_DEVICE" in reason
    assert "no cuda:1" in refusal(*CHECK_EXAMPLE, "--device", "cuda:1", env=with_stand_in())


def test_the_cpu_does_not_touch_the_driver(tmp_path):
    Layer(tmp_path).check("cpu", status=0, log=tmp_path / "log")
    irlens("dump", EXAMPLE, env=with_stand_in(log=tmp_path / "log"))
    assert not (tmp_path / "log").exists()


def test_a_device_that_cannot_be_used_is_explained_and_passed_over(tmp_path):
    old, new = devices(devices="70,120")
    assert re.match(r"cuda:0 +unusable .*sm_70 is older than sm_75", old)
    assert re.match(r"cuda:1 +ready .*sm_120", new)
    assert "the NVIDIA driver is for CUDA 10.2" in devices(version=10020)[0]
    assert "almost no free memory" in devices(memory=2000)[0]
    done = Layer(tmp_path).check("auto", status=0, devices="70,120")
    assert outcome(done)[0] == "cuda:1" and "cuda:0 cannot be used" in done.stderr
    assert "older than" in refusal(
        *CHECK_EXAMPLE, "--device", "cuda:0", env=with_stand_in(devices="70,120")
    )


def assert_failure_is_stated(done, device):
    """Whether it gave results."""
    assert re.fullmatch(r"irlens: (error|warning): .*\b(cu\w+) failed.*\n", done.stderr), (
        done.stderr
    )
    if done.returncode == 2:
        assert device == "cuda" and done.stdout == ""
    else:
        assert re.search("Computing on the CPU|without cuBLAS|not close cleanly", done.stderr)
    return done.returncode != 2


def for_each_call(log, attempt):
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(attempt, range(1, len(calls(log)) + 1)))
    assert len(results) > 300


# With "+" the failure lasts. A leak would end the process with an exit code that harness rejects.
@pytest.mark.parametrize(
    "device, lasting", [("cuda", ""), pytest.param("auto", "+", marks=pytest.mark.long)]
)
def test_check_survives_the_failure_of_each_call(tmp_path, device, lasting):
    layer = Layer(tmp_path).spoil_y()
    layer.check(device, status=1, log=tmp_path / "log")

    def attempt(call):
        done = layer.check(device, fail=f"{call}{lasting}")
        done.stderr = done.stderr.splitlines(keepends=True)[-1]  # cuBLAS may fail first
        if assert_failure_is_stated(done, device):
            took = "cpu" if "on the CPU" in done.stderr else "cuda:0"
            assert outcome(done) == (took, ["ok", "ok", "wrong"])

    for_each_call(tmp_path / "log", attempt)


@pytest.mark.parametrize(
    "device, lasting", [("cuda", "+"), pytest.param("auto", "", marks=pytest.mark.long)]
)
def test_run_survives_the_failure_of_each_call(tmp_path, device, lasting):
    layer = Layer(tmp_path)
    layer.run(device, tmp_path / "y.safetensors", log=tmp_path / "log")

    def attempt(call):
        out = tmp_path / f"{call}.safetensors"
        done = layer.run(device, out, fail=f"{call}{lasting}")
        done.stderr = done.stderr.splitlines(keepends=True)[-1]
        assert out.exists() == assert_failure_is_stated(done, device)
        if out.exists():
            np.testing.assert_allclose(load_tensors(out)["y"], layer.values["y"], rtol=1e-6)

    for_each_call(tmp_path / "log", attempt)


def ptx_entries():
    """The sizes of each kernel's parameters, as nvcc compiled them."""
    entries = re.findall(r"\.entry (\w+)\((.*?)\)", (BUILD / "kernels.ptx").read_text(), re.DOTALL)
    pattern = r"\.param .*?\.[bu](8|64) \w+(?:\[(\d+)\])?"
    return {
        name: [int(bits) // 8 * int(count or 1) for bits, count in re.findall(pattern, parameters)]
        for name, parameters in entries
    }


def test_what_is_launched_is_what_was_compiled(opening, tmp_path):
    devices(log=tmp_path / "log", fail="cublasCreate_v2")
    launches = [
        call[1:] for call in opening + calls(tmp_path / "log") if call[0] == "cuLaunchKernel"
    ]
    assert {name: list(map(int, sizes)) for name, *sizes in launches} == ptx_entries()


def test_no_kernel_spills_on_any_architecture():
    log = (BUILD / "kernels.log").read_text()
    compiled = re.findall(r"entry function '(\w+)' for 'sm_(\d+)'", log)
    assert {name for name, _ in compiled} == ptx_entries().keys()
    assert {"75", "80", "86"} <= {architecture for _, architecture in compiled}
    spills = re.findall(r"(\d+) bytes spill", log)
    assert len(spills) >= 2 * len(compiled) and set(spills) == {"0"}


def test_the_self_test_catches_each_faulty_kernel():
    for kernel in [*ptx_entries(), GEMM]:
        without_blas = {"fail": "cublasCreate_v2"} if kernel == "irlens_gemm" else {}
        assert "unusable" in devices(spoil=f"{kernel}:1", **without_blas)[0], kernel


def test_a_finding_that_the_cpu_does_not_confirm_is_the_devices_fault(opening, tmp_path):
    layer, spoil = Layer(tmp_path), f"{GEMM}:{opening.count([GEMM]) + 1}"
    done = layer.check("auto", status=0, spoil=spoil)
    assert outcome(done) == ("cpu", ["ok"] * 3)
    assert "cuda:0: it finds 'product' wrong, and the CPU does not" in done.stderr
    assert layer.check("cuda", status=2, spoil=spoil).stdout == ""


def test_each_tensor_goes_up_once_as_stored_and_only_statistics_come_back(opening, tmp_path):
    layer = Layer(tmp_path, 300, 64, "f2")
    layer.check("cuda", status=0, log=tmp_path / "log")

    def copied(made, direction):
        return sum(int(call[1]) for call in made if direction in call[0])

    made = calls(tmp_path / "log")
    assert copied(made, "HtoD") - copied(opening, "HtoD") == layer.bytes
    assert copied(made, "DtoH") - copied(opening, "DtoH") < 1000


@pytest.mark.parametrize(
    "memory, fits", [(120_000, False), (200_000, False), (420_000, True), (600_000, True)]
)
def test_a_node_too_large_for_the_device_goes_to_the_cpu(tmp_path, memory, fits):
    layer = Layer(tmp_path, 400, 64).spoil_y()  # each value is 205 kB as doubles
    done = layer.check("cuda", status=1, memory=memory)
    assert outcome(done) == ("cuda:0", ["ok", "ok", "wrong"])
    assert ("did not fit" in done.stderr) != fits
    layer.run("cuda", tmp_path / "y.safetensors", memory=memory)
    np.testing.assert_allclose(
        load_tensors(tmp_path / "y.safetensors")["y"], layer.values["y"], 1e-5
    )


def test_a_weight_too_large_to_widen_is_split(tmp_path):
    layer = Layer(tmp_path, 2, 512, "f2")  # the weight is 2 MB as doubles
    done = layer.check("cuda", status=0, memory=1_200_000)
    assert outcome(done) == ("cuda:0", ["ok"] * 3) and done.stderr == ""


def test_without_cublas_our_own_kernel_multiplies(tmp_path):
    done = Layer(tmp_path, 21, 40).check("cuda", status=0, fail="cublasCreate_v2")
    assert outcome(done) == ("cuda:0", ["ok"] * 3) and "without cuBLAS" in done.stderr


@pytest.mark.parametrize("scene", [{}, {"fail": "cublasCreate_v2"}])
def test_the_kernels_unit_tests_pass_on_it(scene, tmp_path):
    environment = with_stand_in(log=tmp_path / "log", **scene)
    subprocess.run([BUILD / "tests/unit/unit_tests"], env=environment, check=True)
    assert ([GEMM] in calls(tmp_path / "log")) != bool(scene)


MISTAKES = {
    "no-context": "no current context",
    "race": "two streams race",
    "host-pointer": "is not in device memory",
    "overrun": "wrote outside a block|use-after-poison",
    "large-block": "requires blockDimX",
    "leading-dimension": "requires operand.leading",
    "leak": "1 device blocks leaked",
    "dereference": "^$|SEGV",
    "fresh-memory": "^$",
    "early-reuse": "^$",
    "early-read": "^$",
}


@pytest.mark.parametrize("mistake", ["nothing", *MISTAKES])
def test_the_stand_in_forgives_no_mistake(mistake):
    done = subprocess.run([STAND_IN / "misuse", mistake], capture_output=True, text=True)
    assert (done.returncode == 0) == (mistake == "nothing")
    assert re.search(MISTAKES.get(mistake, "^$"), done.stderr), done.stderr
