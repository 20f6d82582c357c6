"""Writes that either finish or leave the old file whole."""

import glob
import os
import secrets
import shutil
import time
from contextlib import suppress
from pathlib import Path

from ..core.errors import ShardscopeError
from ..core.text import AnyPath

_ABANDONED_AFTER_S = 60


def _sweep_drafts(target: Path) -> None:
    """Those that a kill in the middle of an earlier write left behind."""
    for draft in target.parent.glob(f".{glob.escape(target.name[:100])}.{'[0-9a-f]' * 8}.tmp"):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > _ABANDONED_AFTER_S:
                draft.unlink()


def write_atomically(path: AnyPath, data: bytes) -> None:
    target = Path(os.path.realpath(path))  # through a link, not over it
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        if target.exists() and not target.is_file():
            raise OSError(0, "it is not a regular file")
        if target.exists() and not os.access(target, os.W_OK):
            raise OSError(0, "it is read-only")
        try:
            with draft.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            os.replace(draft, target)
            _sweep_drafts(target)
        finally:
            if draft.exists():
                draft.unlink()
    except OSError as error:
        raise ShardscopeError(f"Cannot write {path}: {error.strerror or error}. Nothing was changed.") from error
