"""examples/pipeline on a tiny model: every pass holds, and each fault is laid where it was made."""

import importlib
import json
import re
from pathlib import Path

import pytest
from harness import irlens

EXAMPLE = Path(__file__).parents[2] / "examples" / "pipeline"
PASSES = ["fuse_norms", "fuse_rotary", "fuse_attention", "shard", "fuse_products", "insert_cache"]


@pytest.fixture(scope="module")
def deploy():
    """Runs the passes on a copy of one export."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLE)
        example = importlib.import_module("deploy")
    config = example.SMOLLM2 | example.TINY | {"num_hidden_layers": 2}
    exported = example.export(example.LlamaConfig(**config))
    return lambda *arguments: example.deploy(exported.copy_for(0, 1), *arguments)


def test_every_pass_is_equivalent(deploy, tmp_path):
    deploy(tmp_path, 3, None, 0)
    report = json.loads(irlens("diff", tmp_path, "--numeric", "--format", "json").stdout)
    numbers = {step["pass"]: step["numeric"] for step in report["steps"][1:]}
    assert list(numbers) == PASSES and all(each["equivalent"] for each in numbers.values())
    assert numbers["insert_cache"]["caching"] == {"caches": 2 * 2 * 3, "held": 1, "steps": 3}


@pytest.mark.long
@pytest.mark.parametrize("fault", PASSES)
def test_a_fault_is_traced_to_its_pass_and_layer(deploy, tmp_path, fault):
    deploy(tmp_path, 2, fault, 1)
    verdict, *lines = irlens("diff", tmp_path, "--numeric", status=1).stdout.splitlines()
    assert re.match(rf"\d+_{fault}.json: not equivalent at %(rank\d.)?model.layers.1\.", verdict)
    assert sum("; equivalent" in line for line in lines) == len(PASSES) - 1
