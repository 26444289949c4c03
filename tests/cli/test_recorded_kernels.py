"""What a real GPU's kernels computed for the cases in tests/gpu/kernel_cases, judged without one.

`tests/gpu/kernels.py --record` makes such a file. It holds no inputs, so a case whose name or
operands change must be recorded again.
"""

import shutil
from functools import cache

import pytest
from harness import ROOT
from kernel_cases import all_cases, computable_cases
from kernel_cases.case import Runner
from kernel_results import Recording, compute, examine

RECORDINGS = map(Recording.load, sorted(ROOT.glob("tests/gpu/recorded/kernels*.safetensors")))
RECORDED = {name: recording for recording in RECORDINGS for name in recording.results}
cases_of = cache(all_cases)


@pytest.mark.long
@pytest.mark.parametrize("name", RECORDED)
def test_a_kernel_gets_its_verdict_and_a_planted_scale_still_shows(name, tmp_path):
    seed, _, results = RECORDED[name]
    _, misses = examine(cases_of(seed)[name], seed, results[name], tmp_path)
    assert not misses
    shutil.rmtree(tmp_path)  # the inputs of all the cases come to hundreds of megabytes


@pytest.mark.parametrize(
    "name",
    [
        name
        for name, case in computable_cases(0).items()
        if case.kernel and case.runner == Runner.ANY_DEVICE and name.endswith("-bf16")
    ],
)
def test_so_does_one_that_a_cpu_can_stand_in_for(name, tmp_path):
    """Such as the sums of tensor-parallel ranks, and faults that are spelled out in PyTorch."""
    case = cases_of(0)[name]
    _, misses = examine(case, 0, compute(case, 0, "cpu"), tmp_path)
    assert not misses
