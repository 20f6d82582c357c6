"""The column of words on a frame's left: its title, the name of each tier, and the rate of each class of link."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import Ints
from ...core.caching import cached_on_owner
from ...core.units import rate_text
from ...network.unit import Unit
from ...network.wiring import ClusterWiring
from ..diagram.link_classes import LinkClass
from ..diagram.wires import Rect
from .differences import sites_of
from .draft import Draft, Meter
from .sheet import RIGHT, Link

_CLEARANCE_EM = 0.7  # between the words and the drawing
_KEY_EM = 1.1
_METERED_NOUNS = {"gpu": "GPU", "board": "trunk", "host": "link", "cable": "NIC", "leaf": "leaf", "spine": "spine"}


class Links(NamedTuple):
    """A class of link, with its channels in both directions."""

    link_class: LinkClass
    channels: Ints
    is_metered: bool
    pooled: int = 1  # the trunks that each channel stands for
    is_switched: bool = True


class Gutter:
    """It fills from the top. `y` is where its words have got to, and rows make way for them."""

    def __init__(self, draft: Draft, left: float, right: float, y: float, is_labelled: bool = True) -> None:
        self._draft = draft
        self._left = left
        self._right = right - _CLEARANCE_EM * draft.em
        self._width = self._right - left
        self._is_labelled = is_labelled
        self.y = y

    def title(self, title: str, subtitle: str = "") -> Rect:
        """Returns what it covers."""
        draft, top = self._draft, self.y
        size = draft.title_px if draft.width(title, True, draft.title_px) <= self._width else draft.em
        lines = draft.wrapped([title], self._width, bold=True)[:3]
        for line in lines:
            self.y += draft.line_px
            draft.write(line, self._left, self.y - draft.line_px / 2 - 0.35 * (size - draft.em), bold=True, size=size)
        if subtitle and self._is_labelled:
            taken = draft.width(lines[-1], True, size) + 0.5 * draft.em
            if len(lines) == 1 and taken + draft.width(subtitle) <= self._width:
                draft.write(subtitle, self._left + taken, self.y - draft.line_px / 2, "muted")
            else:
                for line in draft.wrapped(subtitle.replace(", ", ",\n").split("\n"), self._width)[:3]:
                    self.y += draft.line_px
                    draft.write(line, self._left, self.y - draft.line_px / 2, "muted")
        self.y += 0.35 * draft.em
        return self._left - draft.pad, top - draft.pad, self._width + draft.pad, self.y - top + draft.pad

    def _write(self, lines: Sequence[str], colour: str, bold: bool = False) -> None:
        for line in lines:
            self._draft.write(line, self._right, self.y + self._draft.line_px / 2, colour, RIGHT, bold)
            self.y += self._draft.line_px

    def row(
        self,
        above: float,
        gap: float,
        height: float,
        name: str = "",
        remark: str = "",
        links: Sequence[Links] = (),
    ) -> float:
        """Labels the links that come down from `above`, and then the row that they reach. Returns the row's top."""
        draft, line_px = self._draft, self._draft.line_px
        if not self._is_labelled:
            return above + gap
        names = draft.wrapped([name], self._width, True) if name else []
        remarks = draft.wrapped(remark.replace(", ", ",\n").split("\n"), self._width) if remark else []
        offset = max((height - len(names + remarks) * line_px) / 2, (min(height, 1.7 * draft.em) - line_px) / 2)
        links = links if draft.look.rates else ()
        texts = [self._link_lines(each.link_class) for each in links]
        margin = 0.3 * draft.em
        needed = sum(
            (len(lines) + each.is_metered) * line_px + margin for each, lines in zip(links, texts, strict=True)
        )
        start = max(self.y + margin, above - margin) if links else self.y
        top = max(above + gap, start + needed - (min(offset, margin) if links else offset))
        self.y = max(start, (above + top - needed + margin) / 2)
        for each, lines in zip(links, texts, strict=True):
            self._link(each, lines)
            self.y += margin
        if names or remarks:
            self.y = top + offset
            self._write(names, "text", True)
            self._write(remarks, "muted")
        return top

    def _link_lines(self, link_class: LinkClass) -> list[str]:
        """Its name and count, and then its rate. The switches' row says what medium a network is."""
        draft, rate, name, width = self._draft, link_class.rate, link_class.counted, self._width
        if link_class.tier == "host":  # a stroke in its colour stands before its name
            width -= (_KEY_EM + 0.4) * draft.em
        per, is_network = link_class.per if link_class.lanes > 1 else "", link_class.technology == "network"
        names = [name, name[: name.index("Gb/s") + len("Gb/s")]] if is_network else [name]
        endings = [f" per {per}", f" a {per}" if is_network else ""] if per else [""]
        first = draft.first_fitting([each + ending for each in names for ending in endings], width)
        if first and draft.width(f"{first}, {rate}") <= width:
            return [f"{first}, {rate}"]
        phrases = [names[-1], f"per {per}"] if per else [names[-1]]
        lines = [first] if first else draft.wrapped(phrases, width)
        figure = rate_text(link_class.bytes_per_s)
        rate_phrases = [rate] if draft.width(rate) <= self._width else [figure, rate.removeprefix(f"{figure} ")]
        return [*lines, *draft.wrapped(rate_phrases, self._width)]

    def _link(self, links: Links, lines: list[str]) -> None:
        draft, technology = self._draft, links.link_class.technology
        end, y = self._right - draft.width(lines[0]) - 0.4 * draft.em, self.y + draft.line_px / 2
        if links.link_class.tier == "host":  # several kinds share a gap
            draft.keys.append(Link("", "", ((end - _KEY_EM * draft.em, y), (end, y)), technology, technology))
        self._write(lines, "muted" if technology == "pcie" else technology)
        if links.is_metered:
            rect, tier = (self._left, self.y, self._width, draft.line_px), links.link_class.tier
            noun = "link" if tier == "gpu" and not links.is_switched else _METERED_NOUNS[tier]
            draft.meters.append(Meter(rect, links.link_class, noun, links.channels, links.pooled))
            self.y += draft.line_px


def title_gutter(draft: Draft, title: str) -> float:
    """The width of a gutter that holds a title alone."""
    return min(draft.width(title, True, draft.title_px), 7 * draft.em) + _CLEARANCE_EM * draft.em + 1


@cached_on_owner(max_size=32)
def _channels_of(wiring: ClusterWiring, family: int, links: tuple[int, ...]) -> Ints:
    forward = np.unique(wiring.kinds[family].link_channel[list(links)])
    is_alike = sites_of(wiring).family_of_unit == family
    return (wiring.first_channel[is_alike, None] + np.append(forward, forward ^ 1)).ravel()


def links_of_kind(draft: Draft, unit: Unit, link_class: LinkClass) -> Links:
    """In every unit of this kind. Most host links are idle, and get no meter."""
    wiring = draft.wiring
    channels = _channels_of(wiring, wiring.kinds.index(unit), link_class.links)
    is_busy = any(rates[channels].any() for rates in draft.subject.rates)
    is_trunk = link_class.tier == "gpu" or (link_class.tier == "cable" and wiring.fabric.exists)
    return Links(link_class, channels, is_busy or (is_trunk and draft.subject.has_traffic), 1, bool(unit.boards))
