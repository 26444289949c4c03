"""HTML in a real browser, JUnit and Markdown, on a model whose names hold markup."""

import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from browser import Browser
from faulty_kernels import layer_norm
from graphs import EXAMPLE, EXAMPLE_CAPTURE, F32, normal, write_graph, write_tensors
from harness import irlens, refusal
from markdown_it import MarkdownIt
from polygraphy.comparator import IterationResult, RunResults
from rewrites import REWRITES, build

SCRIPT = '</script><script>alert(1)</script><!--<img src=x onerror="alert(2)">'
TICKS = "```\n# ]]>|`&amp;{{data}}\x1b[31m\uffff"
TICKS_SHOWN = "```\\x0a# ]]>|`&amp;{{data}}\\x1b[31m\uffff"
STRAY = "<b>stray</b>"
X = normal(4, 8)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("profile")) as browser:
        yield browser


def quoted(name):
    return '"' + "".join(f"\\x{byte:02x}" for byte in name.encode(errors="surrogateescape")) + '"'


def marked_up_model(folder, second="Abs"):
    folder.mkdir(exist_ok=True)
    return write_graph(
        folder,
        f"""input %x: f32[4,8]
        %a: f32[4,8] = onnx.Neg(%x) as {quoted(SCRIPT)}
        %b: f32[4,8] = onnx.{second}(%a) as {quoted(TICKS)}
        %c: f32[4,8] = onnx.Relu(%b) as {quoted("bad" + chr(0xDCFF))}
        %d: f32[4,8] = onnx.Neg(%c)
        %e: f32[4,8] = onnx.Mystery(%d)
        output %e""",
    )


def values(faulty):
    a = -X
    a[2, 5] += 3 * faulty
    b = np.abs(a)
    d = -b
    if faulty:
        b[1, 3] = d[1, 3] = np.nan
    return {"x": X, SCRIPT: a, TICKS: b, "d": d, "e": d, STRAY: X}


@pytest.fixture
def faulty(tmp_path):
    return "check", marked_up_model(tmp_path), write_tensors(tmp_path, values(True))


@pytest.fixture
def incomplete(tmp_path):
    return "check", marked_up_model(tmp_path), write_tensors(tmp_path, values(False), "good.st")


@pytest.fixture
def page(browser, tmp_path):
    """Opens a command's report. It must not have complained, or asked for any other file."""
    path = tmp_path / "report.html"

    def show(*command, status, **window):
        assert not browser.complaints()
        irlens(*command, "--format=html", "-o", path, status=status)
        browser.open(path, **window)
        return browser

    yield show
    complaints, requests = browser.complaints(), browser.requests()
    browser.events.clear()
    assert not complaints and requests == [path.as_uri()]


def junit(*command, status):
    """Each case's result, by name or by step and name. The totals must agree with them."""
    root = ElementTree.fromstring(irlens(*command, "--format=junit", status=status).stdout)
    for parent in [root, *root]:
        totals = [int(parent.get(key)) for key in ("tests", "failures", "errors", "skipped")]
        tags = "testcase", "failure", "error", "skipped"
        assert totals == [len(parent.findall(f".//{tag}")) for tag in tags]
    assert (root.get("failures") != "0") == (status == 1)
    assert status == 1 or (root.get("errors") != "0") == (status == 3)
    return {
        (step, case.get("name")) if len(root) > 1 else case.get("name"): (
            case[0].tag if len(case) else "passed"
        )
        for step, suite in enumerate(root)
        for case in suite.iter("testcase")
    }


def chosen(browser):
    return browser.texts("#detail h2 > span")[:2]


def test_names_stay_text_on_the_page(page, faulty):
    browser = page(*faulty, status=1)
    assert browser.texts("h1") == ["Failed 2 findings, the first at %a"]
    assert browser.texts("#tallies span") == [
        "2 wrong",
        "1 unchecked",
        "1 unmatched",
        "1 inherited",
    ]
    remarks = browser.texts(".row .quiet")
    assert remarks[1:4] == [f"'{SCRIPT}'", f"'{TICKS_SHOWN}'", "'bad\\xff'"]
    assert STRAY in browser.texts("#agenda code")
    assert browser.texts("img, #agenda b") == [] and len(browser.texts("script")) == 2


def test_the_policy_stops_what_is_not_the_pages_own(page, faulty):
    browser = page(*faulty, status=1)
    breach = """new Promise((resolve) => {
        addEventListener("securitypolicyviolation", (event) => resolve(event.effectiveDirective));
        const image = Object.assign(new Image(), { src: "data:," });
        setTimeout(resolve, 5000, image.src);
    })"""
    assert browser.evaluate(breach) == "img-src"
    browser.events.clear()
    page(*faulty, status=1)


def odd_cells(browser):
    """Those of the heatmap whose colour is not the first one's."""
    pixels = "document.querySelector('.heatmap canvas').getContext('2d').getImageData(0, 0, 8, 4)"
    colours = np.reshape(browser.evaluate(f"[...{pixels}.data]"), (*X.shape, 4))
    return [tuple(place) for place in np.argwhere((colours != colours[0, 0]).any(-1))]


def test_a_finding_has_its_heatmap_histogram_and_neighbours(page, faulty):
    browser = page(*faulty, status=1)
    assert odd_cells(browser) == [(2, 5)]
    assert browser.texts(".histogram span") == ["0", "31", "1 to 10", "1"]
    assert browser.texts(".node .label") == ["x", "a", "b", "c"]
    browser.press("j")
    assert odd_cells(browser) == [(1, 3)]
    assert browser.texts(".histogram span") == ["0", "31", "not finite", "1"]


def test_the_keyboard_does_everything(page, faulty):
    browser = page(*faulty, status=1)
    browser.press("j", "j")
    assert chosen(browser) == ["unchecked", "e"]
    browser.press("k")
    assert chosen(browser) == ["wrong", "b"]
    browser.press("/", *"ONERROR")
    assert browser.texts("#matches") == ["1 of 6"] and browser.texts("mark") == ["onerror"]
    browser.press("Enter")
    assert chosen(browser) == ["wrong", "a"]
    browser.press("Escape", "End", "ArrowUp", "Enter")
    assert browser.texts("#matches") == ["6 of 6"] and chosen(browser) == ["inherited", "d"]
    browser.press("/", *"wrong")
    assert browser.texts(".row b") == ["wrong", "wrong"]
    page(*faulty, status=1).press("Tab", "Tab", "Tab", "Enter")
    assert browser.evaluate("document.activeElement.textContent").startswith("wrong")


def test_light_dark_and_narrow(page):
    def is_light():
        colour = browser.evaluate("getComputedStyle(document.documentElement).backgroundColor")
        return int(colour[4:].split(",")[0]) > 128

    browser = page("check", EXAMPLE, EXAMPLE_CAPTURE, status=1, theme="dark", width=380)
    assert not is_light() and browser.evaluate("document.documentElement.scrollWidth") == 380
    browser.press("t")
    assert is_light()
    assert browser.texts("#plots figcaption")[1].startswith("drift")
    assert {"h.0", "h.1"} <= set(browser.texts("#plots text"))


def test_a_long_listing_draws_only_what_is_in_sight(page, tmp_path):
    nodes = "\n".join(f"%v{i + 1} = onnx.Neg(%v{i})" for i in range(10_000))
    model = write_graph(tmp_path, f"input %v0: f32[4,8]\n{nodes}\noutput %v10000")
    capture = write_tensors(tmp_path, {"v0": X, "v9998": X, "v9999": X})
    browser = page("check", model, capture, status=1)
    assert len(browser.texts(".row")) <= 40
    assert "%v9999:" in browser.texts(".row[aria-selected=true]")[0]
    browser.press("/", *"%v5000:", "Enter")
    assert chosen(browser) == ["not judged", "v5000"]


def test_what_was_not_checked_never_looks_passed(page, incomplete):
    assert page(*incomplete, status=3).texts("#status") == ["Incomplete"]
    assert page(*incomplete, "--allow-partial", status=0).texts("#status") == ["Incomplete"]
    assert irlens(*incomplete, "--format=markdown", status=3).stdout.startswith("**Incomplete:**")
    for flags, status, result in [([], 3, "error"), (["--allow-partial"], 0, "skipped")]:
        results = junit(*incomplete, *flags, status=status)
        assert (results["d"], results["e"], results[STRAY]) == ("passed", result, result)


def test_a_capture_of_another_model_is_an_error_even_if_gaps_are_allowed(page, tmp_path):
    command = "check", EXAMPLE, write_tensors(tmp_path, {STRAY: X}), "--allow-partial"
    assert junit(*command, status=3) == {"the capture": "error"}
    assert page(*command, status=3).texts("h1") == ["Incomplete nothing was checked"]


def test_junit_keeps_the_names(faulty):
    assert junit(*faulty, status=1) == {
        SCRIPT: "failure",
        TICKS_SHOWN.replace("\uffff", "\\xef\\xbf\\xbf"): "failure",
        "d": "skipped",
        "e": "error",
        STRAY: "error",
    }


def test_markdown_keeps_names_inside_code(faulty):
    text = irlens(*faulty, "--format=markdown", status=1).stdout
    blocks = MarkdownIt().enable("table").parse(text)
    tokens = [token for block in blocks for token in block.children or [block]]
    assert {SCRIPT, TICKS_SHOWN, STRAY} <= {t.content for t in tokens if t.type == "code_inline"}
    assert not [t for t in tokens if t.type.startswith(("html", "heading", "table", "fence"))]
    short = irlens(*faulty, "--format=markdown", "--max-tokens=60", status=1).stdout
    assert short.startswith("**Failed:**") and "And 4 more" in short


def test_findings_with_one_cause_are_shown_together(page, tmp_path):
    body = "input %x: f32[32,64]\ninput %w: f32[64,64]\n%p = onnx.MatMul(%x, %w)\n"
    model = write_graph(tmp_path, body + "%q = onnx.MatMul(%p, %w)\noutput %q")
    x, w = normal(32, 64), normal(64, 64)
    p = x.astype("f2").astype(F32) @ w.astype("f2").astype(F32)
    q = p.astype("f2").astype(F32) @ w.astype("f2").astype(F32)
    command = "check", model, write_tensors(tmp_path, {"x": x, "w": w, "p": p, "q": q})
    browser = page(*command, status=1)
    assert browser.texts("summary") == ["2 with one cause: precision"]
    assert "--precision" in browser.texts(".cause")[0]
    assert "Likewise `q`." in irlens(*command, "--format=markdown", status=1).stdout


def failures(*command):
    root = ElementTree.fromstring(irlens(*command, "--format=junit", status=1).stdout)
    return list(root.iter("failure"))


def plain_reports(*command):
    """JUnit's failures, and the Markdown."""
    junit_text = "".join(failure.text for failure in failures(*command))
    return junit_text, irlens(*command, "--format=markdown", status=1).stdout


def sparse_norms(folder, first, second):
    """Only the end of four nodes is captured, from norms with these epsilons."""
    model = write_graph(
        folder,
        f"""input %x: f32[6,40] input %g: f32[40]
        %a = onnx.LayerNormalization(%x, %g) as {quoted(SCRIPT)}
        %b = onnx.Exp(%a) %c = onnx.LayerNormalization(%b, %g) %d = onnx.Exp(%c) output %d""",
        version=23,
    )
    x = normal(6, 40)
    d = np.exp(layer_norm(np.exp(layer_norm(x, first)), second))
    return "check", model, write_tensors(folder, {"x": x, "g": np.ones(40, F32), "d": d})


def test_a_cause_narrows_a_finding_to_its_node(page, tmp_path):
    command = sparse_norms(tmp_path, 0.01, 1e-5)
    line = "%a: f32[6,40] = onnx.LayerNormalization(%x, %g)"
    for text in plain_reports(*command):
        assert "cause: attribute. Its epsilon is 0.01" in text and "the fault is here" not in text
        assert text.split("fits only this node:")[1].lstrip().startswith(line)
    browser = page(*command, status=1)
    assert browser.texts("h1") == ["Failed 1 finding, at %d, caused at %a"]
    assert browser.texts(".cause b, .cause pre") == ["Cause: attribute. ", line]
    assert browser.texts(".row b") == ["", "", "cause", "", "", "wrong"]
    assert browser.texts(".node.centre .label") == ["a"]
    assert browser.texts(".subject")[0].startswith("%d:")


def test_a_cause_that_fits_several_nodes_leaves_them_all_suspect(page, tmp_path):
    command = sparse_norms(tmp_path, 0.01, 0.01)
    for text in plain_reports(*command):
        assert "cause: attribute" in text and "in one of 3 values" in text and "only" not in text
    browser = page(*command, status=1)
    assert browser.texts(".row b") == ["", "", *["suspect"] * 3, "wrong"]
    browser.press("/", *"suspect", "Enter")
    assert browser.texts(".node.centre .label") == ["a"]
    assert chosen(browser) == ["wrong", "d"] and browser.texts(".subject")[0].startswith("%d:")


@pytest.mark.parametrize(
    "a, b, cause, nodes",
    [
        (
            "%n = onnx.LayerNormalization(%x, %g) %y = onnx.Neg(%n)",
            "%m = onnx.Neg(%g) %y = onnx.LayerNormalization(%x, %m, epsilon=0.01)",
            "attribute",
            ["%n: f32[6,40] = onnx.LayerNormalization(%x, %g)"],
        ),
        (
            "%y = onnx.Abs(%x)",
            "%z = onnx.Sub(%x, %x) %r = onnx.Reciprocal(%z) %y = onnx.Abs(%r)",
            "overflow",
            [],
        ),
    ],
)
def test_a_region_has_its_cause(page, tmp_path, a, b, cause, nodes):
    for name, body in ("0_a", a), ("1_b", b):
        graph = f"input %x: f32[6,40] input %g: f32[40] {body} output %y"
        write_graph(tmp_path, graph, version=23).rename(tmp_path / f"{name}.irl")
    for operands in sorted(tmp_path.glob("*.irl")), [tmp_path]:
        command = "diff", *operands, "--numeric"
        for text in plain_reports(*command):
            assert f"cause: {cause}. " in text
            assert re.findall(r"fits only this node:\s+(.*)", text) == nodes
        browser = page(*command, status=1)
        assert browser.texts(".cause b, .cause pre") == [f"Cause: {cause}. ", *nodes]
    report = irlens("diff", *sorted(tmp_path.glob("*.irl")), "--numeric", "--format=json", status=1)
    assert json.loads(report.stdout)["numeric"]["regions"][0]["cause"]["class"] == cause


def test_pairs_have_their_causes_though_the_first_has_none(page, tmp_path):
    b = normal(64, 40)
    spoilt = {"a": np.sin(b), "b": b / 8, "c": b / 8, "d": b[::-1].copy()}
    reference = write_tensors(tmp_path, dict.fromkeys(spoilt, b), "good.st")
    command = "compare", write_tensors(tmp_path, spoilt), reference
    causes = [re.findall(r"cause: (\w+)", text) for text in plain_reports(*command)]
    assert causes == [["attribute", "attribute", "layout"], ["attribute", "layout"]]
    assert re.findall(r"cause: (\w+)", irlens(*command, status=1).stdout) == ["attribute", "layout"]
    assert "0.125 times" in failures(*command)[1].get("message")
    browser = page(*command, status=1)
    assert browser.texts("summary, #agenda .quiet") == ["2 with one cause: attribute", "layout"]
    assert browser.texts(".cause") == []
    browser.press("j")
    assert "0.125 times" in browser.texts(".cause")[0]


def test_a_pass_says_what_it_rests_on(tmp_path):
    model = write_graph(tmp_path, "input %x: f32[4,8] %y = onnx.Sqrt(%x) output %y")
    with np.errstate(invalid="ignore"):
        command = "check", model, write_tensors(tmp_path, {"x": X, "y": np.sqrt(X)})
    assert "the first NaN is in %y" in irlens(*command, "--format=markdown").stdout
    write_tensors(tmp_path, {"x": X * X, "y": np.abs(X) + 1})
    text = irlens(*command, "--atol=2", "--format=markdown").stdout
    assert text.startswith("**Passed:**") and "1 value judged by your tolerance" in text


def test_several_steps(page, tmp_path):
    steps = [IterationResult({"x": X, "y": y}, 0.1, "run") for y in (-X, X, -X)]
    RunResults([("run", steps)]).save(str(tmp_path / "steps.json"))
    model = write_graph(tmp_path, "input %x: f32[4,8]\n%y = onnx.Neg(%x)\noutput %y")
    command = "check", model, tmp_path / "steps.json"
    assert junit(*command, status=1) == {
        (0, "y"): "passed",
        (1, "y"): "failure",
        (2, "y"): "passed",
    }
    assert "`y` (step 1)" in irlens(*command, "--format=markdown", status=1).stdout
    browser = page(*command, status=1)
    assert browser.texts(".row b") == ["", "wrong"]
    browser.press("Tab", "ArrowDown")
    assert browser.texts(".row b") == ["", "ok"]


def test_compare(page, tmp_path):
    good = write_tensors(tmp_path, values(False), "good.st")
    command = "compare", write_tensors(tmp_path, values(True) | {"more": X}), good
    results = junit(*command, status=1)
    assert (results[SCRIPT], results[STRAY], results["more"]) == ("failure", "passed", "error")
    browser = page(*command, status=1)
    browser.press("/", *"alert", "Enter")
    assert chosen(browser) == ["failed", SCRIPT] and odd_cells(browser) == [(2, 5)]
    assert page("compare", good, good, status=0).texts("#status") == ["Passed"]
    assert "failure" not in junit("compare", good, write_tensors(tmp_path, {"z": X}), status=3)


def test_logits(page, tmp_path):
    other = X.copy()
    other[2] = X[2, ::-1]
    a = write_tensors(tmp_path, {STRAY: other, "more": X}, "a.st")
    command = "compare", a, write_tensors(tmp_path, {STRAY: X}), "--logits"
    results = junit(*command, status=1)
    assert list(results.values()) == ["passed", "passed", "failure", "passed", "error"]
    assert chosen(page(*command, status=1)) == ["failed", f'step 2 of "{STRAY}"']
    assert "**Failed:** `1 of 4 steps" in irlens(*command, "--format=markdown", status=1).stdout


def test_a_diff_is_side_by_side(page, tmp_path):
    a, b = marked_up_model(tmp_path / "a"), marked_up_model(tmp_path / "b", "Exp")
    browser = page("diff", a, b, status=1)
    assert browser.texts("#status") == ["Changed"]
    assert browser.texts(".sides pre") == [f"%b: f32[4,8] = onnx.{op}(%a)" for op in ("Abs", "Exp")]
    assert list(junit("diff", a, b, status=1).values()) == ["failure"]
    assert junit("diff", a, a, status=0) == {"the graph": "passed"}


@pytest.fixture
def rewrites(tmp_path):
    case, folder = REWRITES["gemm loses alpha"], tmp_path / "dumps"
    folder.mkdir()
    bodies = {"0_input": case.before, "1_sound": case.sound, "2_bad": case.bad}
    return [
        build(folder / f"00{name}.onnx", case.signature, body, case.weights)
        for name, body in bodies.items()
    ]


def test_with_numeric_the_numbers_decide(page, rewrites):
    before, sound, bad = rewrites
    assert set(junit("diff", before, sound, "--numeric", status=0).values()) <= {
        "passed",
        "skipped",
    }
    assert page("diff", before, sound, "--numeric", status=0).texts("#status") == ["Passed"]
    junit("diff", before, bad, "--numeric", status=1)
    browser = page("diff", before, bad, "--numeric", status=1)
    assert browser.texts("h1")[0].startswith("Failed not equivalent")
    assert chosen(browser)[0] == "wrong" and browser.texts(".histogram span")


def test_a_history(page, rewrites):
    folder = rewrites[0].parent
    results = junit("diff", folder, "--numeric", status=1)
    assert list(results.values()) == ["skipped", "passed", "failure"]
    browser = page("diff", folder, "--numeric", status=1)
    assert browser.texts("h1") == ["Failed not equivalent after 002_bad.onnx"]
    assert chosen(browser) == ["not equivalent", "002_bad.onnx"]
    assert browser.texts(".histogram span")
    browser.press("k")
    assert chosen(browser) == ["equivalent", "001_sound.onnx"] and browser.texts(".sides pre")
    assert page("diff", folder, "--value=y", status=None).texts(".sides pre")
    rewrites[2].write_bytes(b"cut short")
    assert junit("diff", folder, "--numeric", status=3)["002_bad.onnx"] == "error"
    assert page("diff", folder, "--numeric", status=3).texts("#status") == ["Incomplete"]


def test_drawing_changes_no_verdict(faulty):
    page = irlens(*faulty, "--format=html", status=1).stdout
    data = json.loads(page.split('type="application/json">')[1].split("</script>")[0])
    report = json.loads(irlens(*faulty, "--format=json", status=1).stdout)
    verdicts = [value["verdict"] for value in report["values"]]
    assert [entry["verdict"] for entry in data["entries"]] == [*verdicts, "unmatched"]


def test_a_page_has_no_token_limit(faulty):
    assert "--max-tokens" in refusal(*faulty, "--format=html", "--max-tokens=100")
