"""Texts that are said only where they apply."""

from collections.abc import Mapping
from typing import Any


def applying(texts: Mapping[str, Any]) -> list[str]:
    """Of a table of texts and their conditions, the texts whose condition holds."""
    return [text for text, applies in texts.items() if applies]
