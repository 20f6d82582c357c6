"""A box or a rack, drawn in full."""

import numpy as np

from ...core.caching import cached_on_owner
from ...network.unit import Unit
from ..diagram.names import trays_label
from .draft import Draft, Drawn, Port
from .folds import Fold
from .gutter import Gutter, title_gutter
from .host import GOOD_PITCH_EM, MIN_PITCH_EM, Host
from .nvlinks import NvLinks
from .sheet import Part

_MAX_COLUMNS = 32
_GAP_EM = 0.8


@cached_on_owner(max_size=1)
def _has_alike_trays(unit: Unit) -> bool:
    """Each wired as the first is, with nothing but one board of NVSwitches between them."""
    if len(unit.boards) != 1 or any(unit.counts[kind] % unit.hosts for kind in ("cpu", "pcie")):
        return False
    wirings: list[set[tuple[object, ...]]] = [set() for _ in range(unit.hosts)]
    for link in unit.links:
        ends = [end for end in link[:2] if end >= 0 and end not in unit.parts("nvswitch")]
        if len({unit.host_of(end) for end in ends}) > 1 or (link.kind == "nvlink" and len(ends) > 1):
            return False
        if ends:
            kinds = [unit.part_kinds[end] for end in ends]
            local = [unit.index_in_kind(end) % (unit.counts[unit.part_kinds[end]] // unit.hosts) for end in ends]
            wirings[unit.host_of(ends[0])].add((*kinds, *local, *link[2:]))
    return all(wiring == wirings[0] for wiring in wirings)


class UnitBlock:
    """Where `room` is too narrow for its parts side by side, those of each kind are pooled."""

    def __init__(self, draft: Draft, owner: int, room: float, like: "UnitBlock | None") -> None:
        """It is labelled unless it is `like` one that is."""
        self._draft, self._owner, self._like = draft, owner, like
        wiring, em, pad = draft.wiring, draft.em, draft.pad
        self.unit = unit = wiring.unit(owner)
        self._all_hosts = draft.hosts_of_units([owner])
        is_named = unit.hosts == 1 and wiring.first_host[owner] < len(wiring.host_names)
        self._title = wiring.host_name(owner) if is_named else f"{unit.machine.unit_noun.capitalize()} {owner}"
        self._is_titled = wiring.units > 1 or is_named  # a lone one is named by the figure's own title
        self.is_labelled = like is None
        self._hosts: list[Host] = []
        self._trays: list[int] = []
        self.trays_top = 0.0  # from its own top; it stays 0 if there is no room for trays
        self._fold: Fold | None = None
        self.gutter = pad + (title_gutter(draft, self._title) if like else draft.gutter)
        if unit.hosts == 1:
            host = Host(draft, owner, None) if unit.gpus <= _MAX_COLUMNS else None
            self._hosts = [host] if host and self.gutter + host.across * MIN_PITCH_EM * em + pad <= room else []
        elif _has_alike_trays(unit):
            self._open_trays(room)
        self._hosts = self._hosts or [Host(draft, owner, None, is_pooled=True)]
        self._rest = self.gutter + pad + self._between_trays()
        fold = self._fold
        across = sum(host.across for host in self._hosts)
        self._min_widths = [max(across * GOOD_PITCH_EM * em, 8 * em), *([fold.min_width] if fold else [])]
        self._max_widths = [sum(host.max_width for host in self._hosts), *([fold.max_width + 6 * em] if fold else [])]
        self.min_width = min(self._rest + sum(self._min_widths), room)
        self.max_width = self._rest + sum(self._max_widths)

    def _tray_gutter(self) -> float:
        return title_gutter(self._draft, f"Tray {self.unit.hosts - 1}")

    def _between_trays(self) -> float:
        """What a rack spends on the frames and titles of its trays."""
        draft, count = self._draft, len(self._trays)
        further = (count - 1) * (draft.pad + self._tray_gutter() + _GAP_EM * draft.em) if count else 0
        return count * draft.pad + further + (_GAP_EM * draft.em if self._fold else 0)

    def _open_trays(self, room: float) -> None:
        draft, first = self._draft, int(self._all_hosts[0])
        wanted = sorted(host - first for host in draft.subject.in_full if 0 <= host - first < self.unit.hosts)
        gutter = 2 * draft.pad + (
            max(title_gutter(draft, self._title), self._tray_gutter()) if self._like else draft.gutter
        )
        for count in range(len(wanted), 0, -1):
            self._trays, folded = wanted[:count], np.delete(np.arange(self.unit.hosts), wanted[:count])
            self._fold = Fold(draft, "compute tray", folded, first + folded, self._owner) if len(folded) else None
            self._hosts = [Host(draft, self._owner, tray) for tray in self._trays]
            needed = sum(host.across for host in self._hosts) * (MIN_PITCH_EM if count == 1 else 2.6) * draft.em
            fold_width = self._fold.min_width if self._fold else 0
            if gutter + draft.pad + self._between_trays() + needed + fold_width <= room:
                self.gutter = gutter
                draft.is_cut_short |= count < len(wanted)
                return
        self._trays, self._fold, self._hosts = [], None, []

    def draw(self, x: float, y: float, width: float, beside: float = 0.0) -> Drawn:
        draft, pad, name = self._draft, self._draft.pad, f"u{self._owner}"
        left, right = x + self.gutter, x + width - pad
        gutter = Gutter(draft, x + pad, left, y + 0.8 * pad, not self._like)
        trays = f", {trays_label(self.unit)}" if self.unit.hosts > 1 and not self._trays else ""
        if self._is_titled:
            handle = gutter.title(self._title, self.unit.machine.name + trays)
        else:
            handle = x, y, 0.0, 0.0
            gutter.y += 0.4 * pad
        if self._trays:
            lowest, ports = self._draw_trays(x, max(gutter.y, self._like.trays_top + y if self._like else 0), width, y)
            gutter.y = max(gutter.y, lowest)
        else:
            lowest = self._hosts[0].draw(gutter, left, right, y + 1.6 * pad, self._like and self._like._hosts[0])
            ports = self._hosts[0].ports()
        folded = self._fold and (self._fold.id, self._fold.rect)
        nvlinks = NvLinks(draft, self._owner, self._hosts, gutter, left, right)
        lowest = max(
            nvlinks.draw(lowest, folded, self._like.nvlinks_gap if self._like else 0), gutter.y - 0.3 * draft.em
        )
        self.nvlinks_gap = nvlinks.gap
        own = self._all_hosts[self._trays] if self._trays else self._all_hosts
        sites = [*own, *(self._fold.unremarked if self._fold else ()), draft.sites.first_unit + self._owner]
        remarks = draft.keep_for_remarks(sites, name, x + pad, lowest + pad, width - 2 * pad)
        bottom = lowest + 1.4 * pad + (remarks + 0.3 * pad if remarks else 0)
        frame = Part(name, self._title, "unit", (x, y, width, bottom - y), "unit", "edge")
        gpus = draft.wiring.gpus_in(range(self._owner, self._owner + 1))
        draft.add_frame(frame, handle, gpus, self._all_hosts, draft.can_fold(self._all_hosts))
        return Drawn(bottom, ports, name)

    def _draw_trays(self, x: float, y: float, width: float, rack_top: float) -> tuple[float, list[Port]]:
        """Side by side, and the card of the others on their right."""
        draft, pad, fold, ports = self._draft, self._draft.pad, self._fold, []
        self.trays_top = y - rack_top
        spare, slack = width - self._rest - sum(self._min_widths), np.subtract(self._max_widths, self._min_widths)
        shares = slack / slack.sum() if spare > 0 else np.arange(len(slack)) == 0
        widths = (self._min_widths + shares * spare).tolist()
        start, left, lowest = x + pad, x + self.gutter, y
        for tray, host in zip(self._trays, self._hosts, strict=True):
            is_labelled = host is self._hosts[0] and not self._like
            gutter = Gutter(draft, start + pad, left, y + 0.8 * pad, is_labelled)
            right = left + widths[0] / len(self._hosts)
            title = f"Compute tray {tray}" if is_labelled else f"Tray {tray}"
            handle = gutter.title(title, f"one of {self.unit.hosts}")
            like = None if is_labelled else (self._like or self)._hosts[0]
            bottom = max(host.draw(gutter, left, right, y + 1.6 * pad, like), gutter.y - pad) + 1.4 * pad
            rect = start, y, right + pad - start, bottom - y
            frame = Part(f"u{self._owner}/tray{tray}", title, "tray", rect, "tray", "border")
            hosts = self._all_hosts[tray : tray + 1]
            first, gpus = int(draft.sites.first_gpu[hosts[0]]), int(draft.sites.gpus_of_host[hosts[0]])
            draft.add_frame(frame, handle, range(first, first + gpus), hosts, draft.can_fold(hosts))
            start, lowest = right + pad + _GAP_EM * draft.em, max(lowest, bottom)
            left = start + pad + self._tray_gutter()
            ports += host.ports()
        if fold:
            drawn = fold.draw(start, y, widths[1], lowest)
            lowest = max(lowest, drawn.bottom)
            if draft.look.network:
                ports += drawn.ports
        return lowest, ports
