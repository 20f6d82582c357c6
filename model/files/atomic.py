"""Writes that either finish or leave the old file whole."""

import os
import secrets
import shutil
from pathlib import Path

from ..errors import ShardscopeError
from .text import AnyPath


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
        finally:
            if draft.exists():
                draft.unlink()
    except OSError as error:
        raise ShardscopeError(f"Cannot write {path}: {error.strerror or error}. Nothing was changed.") from error
