"""What a capture records of its model, so that `check` can tell if that has been replaced."""

from __future__ import annotations

import os
from pathlib import Path

from irlens import program
from irlens.errors import warn


def digests_of(model: Path) -> str | None:
    """None if irlens cannot read the model. It then checks nothing against it either."""
    try:
        return program.run("dump", "--digests", "--device=cpu", "--", model).stdout.strip()
    except program.ProgramError as error:
        if not program.find():
            warn(f"the capture has no digests of {model}: {error}")
        return None


def path_from(folder: Path, file: Path) -> str:
    """Relative, unless the two share only the root, and so will not be moved together."""
    # Not through the file's own link, since its external data lies beside the link.
    where = file.parent.resolve() / file.name
    return os.path.relpath(where, folder) if where.parts[:2] == folder.parts[:2] else str(where)
