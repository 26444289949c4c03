"""Reads the README, the skill file and the pages of docs/."""

import re
from typing import NamedTuple

from harness import ROOT

SKILL = "skills/irlens/SKILL.md"
PAGES = [
    "README.md",
    SKILL,
    *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/**/*.md")),
]
WORKFLOW = "examples/git/review-models.yml"
FENCED = re.compile(r"^```(\w*)\n(.*?)^```\n", re.DOTALL | re.MULTILINE)
SCRIPT = re.compile(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)


class Command(NamedTuple):
    line: str
    shown: str | None


def text_of(page):
    return (ROOT / page).read_text()


def code_blocks(page, language):
    return [code for kind, code in FENCED.findall(text_of(page)) if kind == language]


def prose(page):
    return FENCED.sub("", text_of(page))


def commands(page):
    """The lines of the shell blocks. A text block just after one is what its last line prints."""
    for script, shown in SCRIPT.findall(text_of(page)):
        *lines, last = script.replace("\\\n", "").splitlines()
        yield from (Command(line, None) for line in lines)
        yield Command(last, shown or None)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return re.findall(r"\]\(([^)#]*)#?([^)]*)\)", re.sub(r"`[^`]*`", "", prose(page)))


def section(page, heading):
    return prose(page).split(f"\n## {heading}\n")[1].split("\n## ")[0]


def table_rows(text):
    lines = (line for line in text.splitlines() if line.startswith("| "))
    return [re.split(r"(?<!\\)\|", line)[1:-1] for line in lines]
