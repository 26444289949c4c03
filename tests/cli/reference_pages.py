"""Makes the pages of docs/reference/ that come from the program's own tables.

.env/bin/python tests/cli/reference_pages.py build/irlens
"""

import re
import subprocess
import sys
import textwrap
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

COMMANDS = """# Commands

`tests/cli/reference_pages.py` makes this page from the program's own help. A MODEL is ONNX, a
`.pt2` archive, the JSON from one, or [IR text](ir-text.md). TENSORS is a file or a folder of
[saved tensors](tensors.md). `check` needs no MODEL for a folder that names its graph, or that holds
a `model.onnx` or a `model.pt2`. `irlens --version` gives the version, and all commands share their
[exit codes](../guides/ci.md#fail-a-build).

| variable | meaning |
|---|---|
| `IRLENS` | The program that the Python package runs. |
| `IRLENS_CAPTURE_DIR` | Where `irlens.save` writes. |
| `IRLENS_DUMP_DIR` | The default of `opt --dump-dir`, and of `irlens.dump_graph`. |
| `NO_COLOR` | Switches off `--color auto`. |

## Shared flags

Every command but `capture` takes these. Only `check` and `run` compute on a GPU.
"""
OPERATORS = """# Operators

`tests/cli/reference_pages.py` makes this page from `irlens list ops`. An ATen operator is named
with its overload, unless that is `default`, and its in-place form works too.
[Some forms](support.md#what-is-refused) of these are refused.
"""
TITLES = {
    "onnx": "ONNX",
    "com.microsoft": "com.microsoft",
    "ai.onnxruntime._fusion": "ai.onnxruntime._fusion",
    "aten": "ATen",
}
OTHERS = "The rest of an FX graph"


def output(irlens, *arguments):
    return subprocess.run([irlens, *arguments], capture_output=True, text=True, check=True).stdout


def table(heading, rows):
    def cell(text):
        return text.replace("|", "\\|")

    lines = [f"| `{cell(name)}` | {cell(meaning)} |\n" for name, meaning in rows]
    return f"\n| {heading} | meaning |\n|---|---|\n{''.join(lines)}" if rows else ""


def program_flags(help_text):
    """A long flag is only one space from its meaning, so its operand is told by its form."""
    return re.findall(r"^  (-[\w-]+(?: (?![a-z]+ )\S+)?) +(.*)", help_text, re.M)


def capture_tables():
    """The flags of `capture` are the Python package's, and come in groups."""
    from irlens.cli import make_parser

    def spelling(action):
        operand = action.metavar or "|".join(action.choices or ()) or action.dest.upper()
        return action.option_strings[-1] + ("" if action.nargs == 0 else f" {operand}")

    tables = ""
    for group in make_parser()._action_groups:
        flags = [a for a in group._group_actions if a.option_strings and a.dest != "help"]
        heading = "flag" if group.title == "options" else f"flag, {group.title}"
        tables += table(heading, [(spelling(flag), flag.help) for flag in flags])
    return tables


def commands_page(irlens):
    commands = re.findall(r"^  (\w+) +((?:\S*[A-Z|]\S* )+) *(.*)", output(irlens, "--help"), re.M)
    flags = {
        name: program_flags(output(irlens, name, "--help"))
        for name, _, _ in commands
        if name != "capture"
    }
    shared = [flag for flag in flags["list"] if all(flag in each for each in flags.values())]
    page = COMMANDS + table("flag", shared)
    for name, operands, job in commands:
        usage = f"irlens {name} {operands.strip()}"
        page += f"\n## {name}\n\n`{usage}`: {job}.\n"
        if name == "capture":
            page += capture_tables()
        else:
            page += table("flag", [flag for flag in flags[name] if flag not in shared])
    passes, default = output(irlens, "list", "passes").split("\ndefault: ")
    page += "\n## Passes\n" + table("pass", re.findall(r"^(\S+)\n +(.*)", passes, re.M))
    return f"{page}\nWithout `--passes`, [`opt`](passes.md) runs these:\n\n    {default}"


def operators_page(irlens):
    def section(title):
        listing = textwrap.fill(" ".join(names[title]), 100)
        return f"\n## {title} ({len(names[title])})\n\n```text\n{listing}\n```\n"

    names = defaultdict(list)
    for name in output(irlens, "list", "ops").split():
        space = next((space for space in TITLES if name.startswith(f"{space}.")), None)
        short = name.removeprefix(f"{space}.").removesuffix(".default")
        names[TITLES.get(space, OTHERS)].append(short)
    return OPERATORS + "".join(map(section, [*TITLES.values(), OTHERS]))


GENERATED = {
    "docs/reference/commands.md": commands_page,
    "docs/reference/operators.md": operators_page,
}

if __name__ == "__main__":
    sys.path.insert(0, str(ROOT / "python"))
    for page, make in GENERATED.items():
        (ROOT / page).write_text(make(sys.argv[1]))
