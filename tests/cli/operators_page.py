"""Lists the operators: python3 tests/cli/operators_page.py build/irlens > docs/operators.md"""

import subprocess
import sys
import textwrap
from collections import defaultdict

INTRODUCTION = """# Operators

`tests/cli/operators_page.py` makes this page from `irlens list ops`. An ATen operator is named with
its overload, unless that is `default`, and its in-place form works too. [Formats](formats.md) lists
the forms of these that are refused.
"""
TITLES = {"onnx": "ONNX", "com.microsoft": "com.microsoft", "aten": "ATen"}
OTHERS = "The rest of an FX graph"


def section(title, names):
    return f"\n## {title} ({len(names)})\n\n```text\n{textwrap.fill(' '.join(names), 100)}\n```\n"


def operators_page(irlens):
    listing = subprocess.run([irlens, "list", "ops"], capture_output=True, text=True, check=True)
    names = defaultdict(list)
    for name in listing.stdout.split():
        space = next((space for space in TITLES if name.startswith(f"{space}.")), None)
        short = name.removeprefix(f"{space}.").removesuffix(".default")
        names[TITLES.get(space, OTHERS)].append(short)
    return INTRODUCTION + "".join(section(t, names[t]) for t in [*TITLES.values(), OTHERS])


if __name__ == "__main__":
    print(operators_page(sys.argv[1]), end="")
