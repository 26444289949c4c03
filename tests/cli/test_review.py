"""The recipes of docs/guides/ci.md, as written there, in a real git repository."""

import os
import re
import shutil
import subprocess
import textwrap

import pytest
from doc_pages import WORKFLOW, code_blocks, text_of
from graphs import EXAMPLE
from harness import IRLENS, ROOT
from test_history import save_chain

SET_UP, COMPARE_WHOLE = code_blocks("docs/guides/ci.md", "sh")[-2:]
STEP = textwrap.dedent(text_of(WORKFLOW).split("run: |\n")[1])
MOCK_GH = '#!/bin/sh\n[ "$1 $2 $3 $4" = "pr comment 7 --body-file" ] && cp "$5" "$HOME/comment"\n'
GENTLE, STEEP = (("act", "LeakyRelu", {"alpha": alpha}) for alpha in (0.125, 0.25))
AWKWARD = "-o $(touch ran) `touch ran`\n# @all \x1b[2J.onnx"


class Repository:
    def __init__(self, folder):
        self.folder, self.comment = folder / "repository", folder / "comment"
        self.folder.mkdir()
        (folder / "irlens").symlink_to(IRLENS)
        (folder / "gh").write_text(MOCK_GH)
        (folder / "gh").chmod(0o755)
        self.environment = {
            "PATH": f"{folder}:{ROOT / 'examples/git'}:{os.environ['PATH']}",
            "HOME": str(folder),
            "RUNNER_TEMP": str(folder),
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        self.run("git init -q; git config user.name Test; git config user.email test@example.com")
        self.run(SET_UP)

    def run(self, script, status=0):
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == status, done.stdout + done.stderr
        assert "Sanitizer" not in done.stdout + done.stderr
        return done.stdout

    def commit(self, *links, name="model.onnx", **options):
        (self.folder / f"{name}.data").unlink(missing_ok=True)
        save_chain(self.folder / name, *links, **options)
        self.run("git add -A; git commit -qm change")

    def changed_lines(self):
        return re.findall(r"^[+-](?![+-]).*", self.run("git show"), re.MULTILINE)

    def review(self, base):
        self.run(f"PR=7 BASE=$(git rev-parse {base}) HEAD=$(git rev-parse HEAD)\n{STEP}")
        return self.comment.read_text() if self.comment.exists() else None


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path)


def test_both_drivers_show_an_edit(repository):
    repository.commit(GENTLE)
    repository.commit(STEEP)
    structural = repository.run("git diff HEAD~")
    assert re.search("alpha.*0.125.*0.25", structural) and "--- " not in structural
    assert repository.changed_lines()[:-2] == [
        "-  %act: f32[32] = onnx.LeakyRelu(%scaled, alpha=0.125)",
        "+  %act: f32[32] = onnx.LeakyRelu(%scaled, alpha=0.25)",
    ]


def test_both_drivers_show_a_change_to_weights_alone(repository):
    repository.commit()
    repository.commit(gain=2)
    assert "weight" in repository.run("git show --ext-diff")
    assert ["whole file" in line for line in repository.changed_lines()] == [True, True]


def test_git_gets_past_every_kind_of_change(repository):
    repository.commit(name=AWKWARD)
    shutil.copy(EXAMPLE, repository.folder / "a.pt2")
    repository.commit(GENTLE, name=AWKWARD)
    repository.run(
        "git mv a.pt2 b.pt2; git commit -qm move; echo no > b.pt2; git commit -qam break"
    )
    repository.run("git rm -q b.pt2; git commit -qm delete")
    log = repository.run("git log -p --ext-diff")
    for part in "\nadded\n", "\ndeleted\n", "a/a.pt2 b/b.pt2", "not a model", "LeakyRelu":
        assert part in log
    assert log.count("error") == 1 and "\x1b" not in log
    log = repository.run("git log -p")
    assert "cannot read this version" in log and "aten.tanh(" in log and "file @" not in log
    assert not (repository.folder / "ran").exists()


def test_a_filter_such_as_lfs_is_undone_first(repository):
    repository.run("echo '*.onnx filter=packed diff=packed' > .gitattributes")
    repository.run(
        "git config filter.packed.clean base64; git config filter.packed.smudge 'base64 -d'"
    )
    repository.run(SET_UP)
    for link in GENTLE, STEEP:
        repository.commit(link)
    assert "alpha" in repository.run("git show --ext-diff") and "alpha" in repository.run(
        "git show"
    )


def test_external_data(repository):
    repository.commit(GENTLE, external=True)
    repository.commit(("renamed", *GENTLE[1:]), external=True, gain=2)
    assert re.search("not.* compared", repository.run("git diff HEAD~"))
    assert "weight" in repository.run(COMPARE_WHOLE, status=1)


def test_the_comment_has_each_changed_model_and_no_other(repository):
    for name in "same.onnx", "data.onnx", "deleted.onnx", "link.onnx":
        repository.commit(name=name, external=name == "data.onnx")
    repository.commit(GENTLE, name=AWKWARD)
    assert repository.review("HEAD") is None

    repository.run("git tag base; rm deleted.onnx; ln -sf same.onnx link.onnx")
    repository.commit(STEEP, name=AWKWARD)
    repository.commit(name="data.onnx", external=True, gain=2)
    repository.commit(name="added.onnx")
    awkward, added, data, deleted, link = repository.review("base").split("\n---\n\n    ")[1:]
    assert "alpha" in awkward and "\x1b" not in awkward and "\n# @all" not in awkward
    assert (added, deleted) == ("added.onnx\n\nAdded.\n", "deleted.onnx\n\nDeleted.\n")
    assert data.startswith("data.onnx") and "weight" in data
    assert link.startswith("link.onnx") and "not a model" in link
    assert not list(repository.folder.parent.rglob("ran"))
