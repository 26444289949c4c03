#!/usr/bin/env python3
"""Write models, real captures of them and the right answers: make_corpus.py OUT [SEED]."""

from __future__ import annotations

import json
import logging
import random
import sys
import warnings
from pathlib import Path

import models
import torch
from faults import BF16, F16, F32, FAULTS, Fault, correct, widen
from frameworks import OnnxRuntime, Site, Tensors, Torch
from safetensors.torch import save_file

TARGETS: list[tuple[type[Torch | OnnxRuntime], torch.dtype]] = [
    (Torch, F32),
    (Torch, F16),
    (Torch, BF16),
    (OnnxRuntime, F32),
    (OnnxRuntime, F16),
]
SHORT = {F32: "f32", F16: "f16", BF16: "bf16"}


def observable(bad: torch.Tensor, healthy: torch.Tensor, site: Site) -> bool:
    """A fault counts once its L2 error is 1.9 times a healthy kernel's."""
    if not bad.isfinite().all():
        return True
    exact = correct(site, torch.float64)
    return bool((bad - exact).norm() > 1.9 * (healthy - exact).norm())


def inject(fault: Fault, sites: list[Site], seen: Tensors, rng: random.Random) -> Tensors:
    """The output of `fault` at a random site where it shows, or nothing."""
    for site in rng.sample(sites, len(sites)):
        healthy = seen[site.value]
        if site.kind not in fault.kinds or healthy.dtype not in fault.dtypes:
            continue
        if healthy.numel() < 1024 or healthy.abs().max() > 6e4:  # too few to judge, or a mask
            continue
        bad = fault.kernel(site, healthy.dtype, *widen(site, F32))
        if bad is not None and observable(bad := bad.to(healthy.dtype), healthy, site):
            return {site.value: bad.contiguous()}
    return {}


def write(out: Path, zoo: models.Zoo, faults: list[Fault], seed: int) -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    (out / "captures").mkdir(parents=True, exist_ok=True)
    rng, cases = random.Random(seed), []
    for arch in zoo:
        for framework, dtype in TARGETS:
            path = out / f"{arch}-{SHORT[dtype]}{framework.suffix}"
            model, x = models.build(zoo, arch, dtype, seed)
            runner = framework(model, x, path)
            healthy = runner.run({})
            sites = runner.sites(healthy)
            layers = {s.value for s in sites if s.kind in ("matmul", "conv", "layernorm")}
            layers |= {*runner.inputs, *runner.outputs}
            for fault in [None, *faults]:
                replace = inject(fault, sites, healthy, rng) if fault else {}
                if fault and not replace:
                    continue
                seen = runner.run(replace)
                densities = {"all": set(seen)}
                if not fault or fault.gross:
                    densities["layers"] = layers
                for density, names in densities.items():
                    name = f"{path.name}.{fault.name if fault else 'healthy'}.{density}"
                    capture = f"captures/{name}.safetensors"
                    save_file({n: seen[n].contiguous() for n in names}, out / capture)
                    cases.append(
                        {
                            "name": name,
                            "model": path.name,
                            "capture": capture,
                            "dtype": SHORT[dtype],
                            "density": density,
                            "fault": fault
                            and {
                                "kind": fault.name,
                                "cause": fault.cause,
                                "value": next(iter(replace)),
                            },
                        }
                    )
            print(f"{path.name}: {len(cases)} cases so far", file=sys.stderr)
    (out / "cases.json").write_text(json.dumps(cases, indent=1))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    write(Path(sys.argv[1]), models.ZOO, FAULTS, int(sys.argv[2]) if len(sys.argv) > 2 else 1)
