"""docs/reference/switching.md promises only what exists."""

import re
from functools import cache

from harness import ROOT, irlens


@cache
def flags_of(command):
    return set(re.findall(r"^  (-\S+)", irlens(command, "--help").stdout, re.M))


def our_snippets():
    """The examples, and the code in each table's second column."""
    for line in (ROOT / "docs/reference/switching.md").read_text().splitlines():
        if line.startswith("irlens ") and " --" in line:
            yield line
        elif line.startswith("|"):
            yield from re.findall("`(.*?)`", line.split("|")[2])


def test_each_flag_belongs_to_the_command_named_before_it():
    command, checked = None, set()
    passes = set(re.findall(r"^[a-z-]+", irlens("list", "passes").stdout, re.M))
    for snippet in our_snippets():
        if snippet.startswith("irlens "):
            command = snippet.split()[1]
        flags = {word for word in snippet.split() if word.startswith("-")}
        for alias in flags - flags_of(command):
            assert "has no flag" not in irlens(command, alias, status=2).stderr
        assert set(re.findall(r"--passes ([a-z-]+)", snippet)) <= passes
        checked |= flags
    assert len(checked) > 35
