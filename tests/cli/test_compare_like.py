"""--like polygraphy against Polygraphy itself, on seeded random cases."""

import json

import numpy as np
import pytest
from harness import irlens
from polygraphy import comparator
from polygraphy.logger import G_LOGGER
from safetensors.numpy import save_file

DTYPES = ["f4", "f4", "f4", "f2", "f8", "i1", "u1", "i4", "i8"]
STATISTICS = ["elemwise", "max", "mean", "median", "quantile"]
FIGURES = {
    "l2": (comparator.L2CompareFunc, "l2_norm", [0, 1e-5, 0.1, 3]),
    "cosine_similarity": (
        comparator.CosineSimilarityCompareFunc,
        "cosine_similarity",
        [0, 0.997, 1],
    ),
    "psnr": (comparator.PsnrCompareFunc, "psnr", [-5, 30, 80]),
    "snr": (comparator.SnrCompareFunc, "snr", [-5, 20, 80]),
}


@pytest.fixture(autouse=True)
def quiet(monkeypatch):
    monkeypatch.setattr(comparator.util, "log_output_stats", lambda *_, **__: None)
    with G_LOGGER.verbosity(G_LOGGER.CRITICAL), np.errstate(all="ignore"):
        yield


def random_pair(rng):
    shape = rng.integers(1, 8, rng.integers(1, 4))
    dtype = rng.choice(DTYPES)
    other = rng.choice(DTYPES) if rng.random() < 0.15 else dtype
    are_floats = dtype[0] == other[0] == "f"
    b = (
        rng.normal(size=shape) * 10.0 ** rng.integers(-3, 3)
        if are_floats
        else rng.integers(0, 90, shape)
    )
    b = np.where(rng.random(shape) < rng.choice([0, 0, 0.2, 1], p=[0.4, 0.3, 0.25, 0.05]), 0, b)
    noise = (
        rng.normal(size=shape) * 10.0 ** rng.integers(-7, 0)
        if are_floats
        else rng.integers(0, 3, shape)
    )
    a = b + noise * (rng.random(shape) < rng.choice([0, 0.1, 1, 1]))
    if are_floats and rng.random() < 0.25:
        at, special = rng.integers(b.size), rng.choice([np.nan, np.inf, -np.inf])
        for side in [(a,), (b,), (a, b), (a, b)][rng.integers(4)]:
            side.flat[at] = special
    if rng.random() < 0.25:
        b = b.transpose(rng.permutation(b.ndim)) if rng.random() < 0.7 else b.reshape(-1)
    return a.astype(dtype), np.ascontiguousarray(b.astype(other))


def ask(function, a, b, top=None):
    sides = [comparator.IterationResult({"x": side}, runner_name="r") for side in (a, b)]
    if top:
        sides = [comparator.TopKPostprocessFunc({"": top})(side) for side in sides]
    return function(*sides)["x"]


def near(rng, figure, usual):
    """Often the very figure that Polygraphy found, or its neighbour, where rounding decides."""
    if figure is None or not np.isfinite(figure) or rng.random() < 0.5:
        return float(rng.choice(usual))
    return float(rng.choice([figure, np.nextafter(figure, 0), float(f"{figure:.7g}")]))


def hold_to_polygraphy(folder, cases, *flags):
    """Each case is a, b, the value of each flag, and Polygraphy's verdict."""
    cases = {f"case:{i}": case for i, case in enumerate(cases)}
    for side in (0, 1):
        save_file({name: case[side] for name, case in cases.items()}, folder / str(side))
    for flag in cases["case:0"][2]:
        flags += (flag, *(f"{name}:{case[2][flag]}" for name, case in cases.items()))
    done = irlens(
        "compare",
        folder / "0",
        folder / "1",
        "--like=polygraphy",
        "--format=json",
        *flags,
        status=1,
    )
    ours = {pair["name"]: pair["passed"] for pair in json.loads(done.stdout)["pairs"]}
    assert [case for name, case in cases.items() if ours[name] != case[3]] == []
    assert 0.1 < np.mean(list(ours.values())) < 0.9


@pytest.mark.parametrize("lenient", [False, True])
def test_simple(tmp_path, lenient):
    rng, cases = np.random.default_rng(int(lenient)), []
    for _ in range(700):
        a, b = random_pair(rng)
        statistic, quantile = str(rng.choice(STATISTICS)), float(rng.choice([0, 0.3, 0.9, 0.99, 1]))
        settings = {
            "check_error_stat": statistic,
            "error_quantile": quantile,
            "check_shapes": not lenient,
            "infinities_compare_equal": lenient,
        }
        found = ask(comparator.SimpleCompareFunc(**settings), a, b)
        figure = statistic.replace("elemwise", "max")
        rtol, atol = (
            near(rng, getattr(found, f"{figure}_{kind}diff", None), [0, 0, 1e-5, 1e-3])
            for kind in ("rel", "abs")
        )
        passed = ask(comparator.SimpleCompareFunc(rtol=rtol, atol=atol, **settings), a, b)
        flags = {
            "--rel-tol": rtol,
            "--abs-tol": atol,
            "--check-error-stat": statistic,
            "--error-quantile": quantile,
        }
        cases.append((a, b, flags, bool(passed)))
    hold_to_polygraphy(
        tmp_path, cases, *["--no-shape-check", "--infinities-compare-equal"] * lenient
    )


@pytest.mark.parametrize("test", FIGURES)
def test_figures(tmp_path, test):
    function, field, usual = FIGURES[test]
    rng, cases = np.random.default_rng(len(test)), []
    for _ in range(200):
        a, b = random_pair(rng)
        figure = getattr(ask(function(check_shapes=False), a, b), field)
        # The last bit of a logarithm differs from one library to the next.
        threshold = near(rng, figure * (1 + 1e-12 * ("snr" in test)), usual)
        passed = ask(function(threshold, check_shapes=False), a, b)
        cases.append((a, b, {f"--{test.replace('_', '-')}-threshold": threshold}, bool(passed)))
    hold_to_polygraphy(tmp_path, cases, "--compare", test, "--no-shape-check")


def test_indices_of_the_top(tmp_path):
    rng, cases = np.random.default_rng(7), []
    while len(cases) < 300:
        a, b = random_pair(rng)
        if "u" in (a.dtype.kind, b.dtype.kind):  # Polygraphy ranks an unsigned 0 highest
            continue
        k, axis, places = int(rng.integers(6)), int(rng.integers(-1, 1)), int(rng.integers(3))
        passed = ask(comparator.IndicesCompareFunc(places), a, b, top=k and (k, axis))
        flags = {"--postprocess": f"top-{k},axis={axis}", "--index-tolerance": places}
        cases.append((a, b, flags, passed))
    hold_to_polygraphy(tmp_path, cases, "--compare", "indices")
