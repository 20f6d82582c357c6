"""Labelled figures, ready for the window, the terminal or a report to lay out."""

from typing import NamedTuple

from ...network.parts import Element


class Selection(NamedTuple):
    ranks: tuple[int, ...] = ()
    devices: tuple[int, ...] = ()  # GPUs chosen for themselves, not for a shard on them
    elements: tuple[Element, ...] = ()  # links and switches

    def __bool__(self) -> bool:
        return any(self)


class Explain(NamedTuple):
    """A figure whose working can be shown."""

    figure: str
    device: int | None = None


class OtherJob(NamedTuple):
    number: int


class Row(NamedTuple):
    label: str
    value: str = ""
    leads_to: Selection | Explain | OtherJob | None = None


class Section(NamedTuple):
    title: str
    rows: list[Row]
    remark: str = ""


class Table(NamedTuple):
    title: str
    columns: list[str]
    rows: list[list[str]]
