"""Checking the files that a long job will write, before it starts."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from pickglass.errors import PickglassError
from pickglass.io.pictures import shown


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Raises PickglassError if an output cannot be written, or would replace an input or another output."""
    taken = set(map(os.path.realpath, inputs))
    for output in filter(None, outputs):
        if os.path.realpath(output) in taken:
            raise PickglassError(f"{shown(output)} would be overwritten, but is in use", "choose another name")
        taken.add(os.path.realpath(output))
        try:
            if output.exists() and not output.is_file():  # a device would be replaced, not written to
                raise PickglassError(f"{shown(output)} is not a plain file", "choose another name")
            tempfile.TemporaryFile(dir=output.parent).close()
        except OSError as error:
            raise PickglassError(
                f"cannot write {shown(output)}: {error.strerror}", "check that its folder exists and is writable"
            ) from error
