"""Which files a command may write over without being told to: only what it could have written itself."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from ..core.errors import ShardscopeError
from ..core.text import MAX_FILE_BYTES, AnyPath, read_text
from .scenario_file import scenario_from_text

# How each kind of export has begun since the first release. A PNG and a GIF do not name their maker.
_OPENINGS = {
    "svg": rb"<\?xml.*?<desc>Drawn by Shardscope</desc>",
    "pdf": rb"%PDF.*?(?:Shardscope|" + "Shardscope".encode("utf-16-be") + b")",
    "drawio": rb'<\?xml[^>]*>\s*<mxfile host="Shardscope"',  # draw.io names itself when it saves an edit
    "png": rb"\x89PNG",
    "gif": rb"GIF8",
    "html": rb'<!DOCTYPE html>\n<html lang="en"><meta charset="utf-8"><title>',
    "md": rb"# .*?\]\((?:data:image/png;base64,|[^\n)]*-images/[0-9a-f]{12}\.svg\))",
    "graphml": rb'<\?xml.*?<graphml.*?attr\.name="health"',
}


def check_output(path: AnyPath, kind: str, inputs: Iterable[AnyPath]) -> None:
    """`kind` is "scenario", or an export's suffix."""
    if not os.path.isfile(path):
        return
    advice = "Choose another name, or add --force to replace it."
    if kind == "scenario" and _is_of_kind(Path(path), kind):  # as in `tidy FILE -o FILE`, which updates it in place
        return
    if any(os.path.isfile(source) and os.path.samefile(source, path) for source in inputs):
        raise ShardscopeError(f"{path} is an input of this command. {advice}")
    if os.path.getsize(path) and not _is_of_kind(Path(path), kind):
        noun = "a scenario" if kind == "scenario" else f"an earlier {kind.upper()} export"
        raise ShardscopeError(f"{path} exists, and is not {noun}. {advice}")


def _is_of_kind(path: Path, kind: str) -> bool:
    try:
        if kind == "scenario":
            return bool(scenario_from_text(read_text(path)))
        with path.open("rb") as file:
            return bool(re.match(_OPENINGS[kind], file.read(MAX_FILE_BYTES), re.DOTALL))
    except (ShardscopeError, OSError):
        return False
