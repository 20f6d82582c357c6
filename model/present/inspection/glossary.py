"""The terms behind the tooltips."""

from ...core.catalog import resource_table
from .sections import Row, Section


def definition(key: str) -> str:
    """As rich text, which tooltips wrap; empty if the key is no term."""
    entry = resource_table("glossary.toml").get(key)
    return f"<b>{entry[0]}</b><br>{entry[1]}" if entry else ""


def glossary() -> Section:
    return Section(
        "Glossary",
        sorted((Row(*entry) for entry in resource_table("glossary.toml").values()), key=lambda row: row.label.lower()),
    )
