"""`compare --logits`, against NumPy."""

import base64
import json

import numpy as np
import pytest
from harness import irlens, refusal
from safetensors.numpy import save_file


def logits(*shape, seed=0):
    return (4 * np.random.default_rng(seed).standard_normal(shape)).astype(np.float32)


def expected(a, b, k=10):
    kept = np.isfinite(b)
    x, y = a[kept].astype(np.float64), b[kept].astype(np.float64)
    log_q, log_p = x - np.logaddexp.reduce(x), y - np.logaddexp.reduce(y)
    kl, cosine = np.exp(log_p) @ (log_p - log_q), x @ y / np.linalg.norm(x) / np.linalg.norm(y)
    return {
        "kl": pytest.approx(kl, rel=1e-6, abs=1e-13),
        "cosine": pytest.approx(cosine, abs=1e-12),
        "overlap": pytest.approx(len({*np.argsort(-x)[:k]} & {*np.argsort(-y)[:k]}) / k),
        "token_a": a.argmax(),
        "token_b": b.argmax(),
        "passed": bool(kl <= 1e-3 and 1 - cosine <= 1e-3),
        "flaw": None,
    }


def files(folder, a, b):
    for name, tensors in (("a", a), ("b", b)):
        save_file({key: np.ascontiguousarray(x) for key, x in tensors.items()}, folder / name)
    return folder / "a", folder / "b"


def report(pair, *flags, status):
    done = irlens("compare", *pair, "--logits", "--format", "json", *flags, status=status)
    return json.loads(done.stdout)


def golden(path, prompts, tokens=None, **style):
    def step(row):
        array = {"__np__": base64.b64encode(row.tobytes()).decode(), "shape": row.shape}
        token = int(row.argmax()) if tokens is None else tokens
        logit = float(row.max())
        array["dtype"] = str(row.dtype)
        return {"next_token": token, "next_token_logits": logit, "logits": array}

    entries = [{"prompt": prompt, "values": [*map(step, rows)]} for prompt, rows in prompts]
    path.write_text(json.dumps(entries, indent=1), **style)
    return path


def test_each_step_is_measured_as_numpy_does(tmp_path):
    b = logits(2, 6, 500)
    a = b + logits(2, 6, 500, seed=1) * np.logspace(-4, 0, 6, dtype=np.float32)[:, None]
    a[..., 400:] = b[..., 400:] = -np.inf
    pair = files(tmp_path, {"x": a}, {"x": b})
    found = report(pair, "--top-k", 7, status=1)
    steps = [
        {"name": f"x[{i}]", "step": j, **expected(a[i, j], b[i, j], 7)} for i, j in np.ndindex(2, 6)
    ]
    assert found["steps"] == steps and {step["passed"] for step in steps} == {True, False}
    first = next(step for step in steps if step["token_a"] != step["token_b"])
    assert found["first_other_token"] == first
    text = irlens("compare", *pair, "--logits", status=1).stdout
    assert text.startswith(f"failed  {sum(not step['passed'] for step in steps)} of 12 steps")
    assert f'step {first["step"]} of "{first["name"]}": {first["token_a"]} in A' in text


def test_either_threshold_fails_a_step(tmp_path):
    b = logits(1000)
    peaked = b.copy()
    peaked[b.argmax()] -= 1
    pair = files(tmp_path, {"peaked": peaked, "shifted": b + 1}, {"peaked": b, "shifted": b})

    def passed(*flags, status=1):
        return [s["name"] for s in report(pair, *flags, status=status)["steps"] if s["passed"]]

    assert passed() == []
    assert passed("--kl-div-threshold", 1) == ["peaked"]
    assert passed("--cos-dist-threshold", 0.1) == ["shifted"]
    assert len(passed("--kl-div-threshold=inf", "--cos-dist-threshold=2", status=0)) == 2


def test_flaws_fail_and_masked_padding_does_not(tmp_path):
    row = logits(50)
    least = np.where(row == row.min(), -np.inf, row)
    cases = {
        "nan": ([np.where(row > 5, np.nan, row)] * 2, "not-finite"),
        "inf": ([np.where(row > 5, np.inf, row), row], "not-finite"),
        "all": ([row - np.inf] * 2, "no-token"),
        "masked in a": ([least, row], "masks"),
        "masked in b": ([row, least], "masks"),
        "longer": ([np.append(row, -50), row], "vocabulary"),
        "padded": ([row, np.append(row, [-np.inf] * 14)], None),
        "huge": ([row * np.float64(1e300)] * 2, None),
    }
    sides = [{name: rows[side] for name, (rows, _) in cases.items()} for side in (0, 1)]
    steps = {step["name"]: step for step in report(files(tmp_path, *sides), status=1)["steps"]}
    assert {name: (step["flaw"], step["passed"]) for name, step in steps.items()} == {
        name: (flaw, flaw is None) for name, (_, flaw) in cases.items()
    }
    assert steps["masked in a"]["kl"] == "inf" and steps["nan"]["kl"] is None


def test_a_tensor_for_each_step_is_taken_in_the_order_of_its_number(tmp_path):
    b = {f"step_{i}": logits(1, 40, seed=i) for i in range(12)}
    a = b | {"step_2": b["step_0"], "step_10": b["step_0"]}
    assert report(files(tmp_path, a, b), status=1)["first_other_token"]["name"] == "step_2"


def test_the_steps_of_a_folder_make_one_sequence(tmp_path):
    x = logits(1, 5, 40)
    for side, last in (("a", x[:, :1]), ("b", x[:, 4:])):
        for step, rows in enumerate((x[:, :4], last)):
            (tmp_path / side / str(step)).mkdir(parents=True)
            np.save(tmp_path / side / str(step) / "logits.npy", rows)
    steps = report((tmp_path / "a", tmp_path / "b"), status=1)["steps"]
    assert len(steps) == 5
    assert steps[4] == {"name": "logits", "step": 4, **expected(x[0, 0], x[0, 4])}


def test_what_is_not_compared_is_no_pass(tmp_path):
    x, ids = logits(3, 20), np.arange(3)
    a = {"short": x[:2], "ids": ids, "extra": x, "batch": np.stack([x, x])}
    pair = files(tmp_path, a, {"short": x, "ids": ids, "batch": x})
    found = report(pair, status=3)
    assert sorted(found["unpaired"]) == ["batch", "extra", "ids", "short"]
    assert [step["passed"] for step in found["steps"]] == [True, True]
    report(pair, "--allow-partial", status=0)
    report(files(tmp_path, {"ids": ids}, {"ids": ids}), "--allow-partial", status=3)


def test_golden_logits_pair_by_prompt_and_then_by_step(tmp_path):
    one, two, odd = logits(3, 99), logits(2, 99, seed=1), 'é "\n\x1b'
    near = (two + 0.1 * logits(2, 99, seed=2)).astype(np.float16)
    a = golden(tmp_path / "a", [(odd, near), ("one", one), ("one", two), ("lone", one)])
    style = {"encoding": "utf-8-sig", "newline": "\r\n"}
    b = golden(tmp_path / "b", [("one", one[:2]), ("one", two), (odd, two)], **style)
    found = report((a, b), status=1)
    assert sorted(found["unpaired"]) == ["lone", "one"]
    assert [step["passed"] for step in found["steps"][:4]] == [True] * 4
    assert found["steps"][4:] == [
        {"name": odd, "step": i, **expected(near[i], two[i])} for i in range(2)
    ]
    assert "\x1b" not in irlens("compare", a, b, "--logits", status=1).stdout


def test_golden_logits_keep_their_tokens_and_their_prompts(tmp_path):
    x = logits(2, 30)
    a = golden(tmp_path / "a", [("p", x)], tokens=int(x[0].argmin()))
    found = report((a, golden(tmp_path / "b", [("p", x)])), status=0)
    assert found["first_other_token"]["token_a"] == x[0].argmin()
    assert report((a, golden(tmp_path / "c", [("q", x)])), status=3)["steps"] == []
    assert "add --logits" in refusal("compare", a, a)


@pytest.mark.parametrize(
    "old, new, cause",
    [
        ("30\n", "3000000000\n", "bytes"),
        ("float32", "object", "dtype"),
        ('"__np__": "', '"__np__": "*', "base64"),
        ('"values"', '"embeddings"', "values"),
        ('"logits"', '"other"', "logits"),
        ("\n]", "", "JSON"),
    ],
)
def test_malformed_golden_logits_are_refused(tmp_path, old, new, cause):
    good, bad = golden(tmp_path / "good", [("p", logits(2, 30))]), tmp_path / "bad.json"
    bad.write_text(good.read_text().replace(old, new))
    complaint = refusal("compare", bad, good, "--logits")
    assert "bad.json" in complaint and cause in complaint.split("bad.json")[1]


def test_flags_that_would_be_ignored_are_refused():
    assert "need --logits" in refusal("compare", "a", "b", "--top-k", 5)
    assert "0 or more" in refusal("compare", "a", "b", "--logits", "--kl-div-threshold", "nan")
    assert "--kl-div-threshold" in refusal("compare", "a", "b", "--logits", "--atol", 1)
