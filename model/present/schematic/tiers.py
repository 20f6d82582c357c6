"""The fabric from the top down: cores over pods, spines over leaf groups, and leaves over boxes or racks."""

from collections import Counter

import numpy as np

from ...core.arrays import Ints
from ...core.units import plural
from ...network.unit import Unit
from ..diagram.link_classes import fabric_link_classes, unit_link_classes
from ..diagram.names import counted, gpu_name, switch_name, trays_label
from .cabling import GAP_EM, RISER_EM, Cabling, Switches, flowed
from .draft import Block, Draft, Drawn
from .folds import Fold, titles_of
from .gutter import Gutter, Links, links_of_kind
from .host import BOX_EM
from .remarks import listed
from .sheet import Part
from .unit import UnitBlock

_CORE, _POD, _GROUP = range(3)
_TIERS = ("core", "spine", "leaf")


class Tier:
    """A row of switches, over those of its members that are drawn in full and one card for the rest."""

    def __init__(self, draft: Draft, level: int, number: int, room: float, labelled: dict[Unit | int, Block]) -> None:
        """`labelled` has the first block of each level and of each kind of unit, whose words serve for the others."""
        self._draft, self._level, self._number = draft, level, number
        fabric, sites = draft.wiring.fabric, draft.sites
        owners = (
            np.zeros_like(fabric.pod_of_unit),
            fabric.pod_of_unit,
            fabric.group_of_unit,
            np.arange(draft.wiring.units),
        )
        self._units = np.flatnonzero(owners[level] == number)
        self._first = labelled.setdefault(level, self)
        self.offsets = 0.0, 0.0  # of its switches and its blocks from its top, once it is drawn
        self._is_framed = owners[level][-1] > 0 and draft.look.network and fabric.exists
        self._pad = draft.pad if self._is_framed else 0
        self._site = (sites.core, sites.first_pod + number, sites.first_group + number)[level]
        member_of_unit = owners[level + 1]
        members = np.unique(member_of_unit[self._units])
        is_open = np.isin(members, member_of_unit[sites.unit_of_host[list(draft.subject.in_full)]])
        room -= 2 * self._pad + (RISER_EM * draft.em if len(members) > 1 else 0)
        self._blocks: list[Block] = []
        for member in members[is_open].tolist():
            if level < _GROUP:
                self._blocks.append(Tier(draft, level + 1, member, room, labelled))
            else:
                like = labelled.get(draft.wiring.unit(member))
                self._blocks.append(UnitBlock(draft, member, room, like if isinstance(like, UnitBlock) else None))
                labelled.setdefault(draft.wiring.unit(member), self._blocks[-1])
        self._blocks.sort(key=lambda block: not block.is_labelled)  # the first block's gutter is the tier's too
        self.is_labelled = self._first is self or self._blocks[0].is_labelled
        folded = members[~is_open]
        if level < _GROUP and len(folded):
            self._blocks.append(self._fold(folded, self._units[np.isin(member_of_unit[self._units], folded)]))
        elif len(folded):
            self._fold_units(folded)
        self.gutter = self._pad + self._blocks[0].gutter
        around = 2 * self._pad + GAP_EM * draft.em * (len(self._blocks) - 1)
        self.min_width = around + sum(block.min_width for block in self._blocks)
        self.max_width = around + sum(block.max_width for block in self._blocks)

    def _noun(self, level: int) -> str:
        design = self._draft.wiring.fabric.design
        if level == _POD:
            return "scalable unit" if design.spines_by_rail and design.units_per_scalable_unit else "pod"
        return "scalable unit" if design.units_per_scalable_unit == design.units_per_leaf else "leaf group"

    def _fold_units(self, units: Ints) -> None:
        """A card for each kind, after the last of that kind that is drawn in full."""
        wiring = self._draft.wiring
        for family in np.unique(self._draft.sites.family_of_unit[units]).tolist():
            own, unit = units[self._draft.sites.family_of_unit[units] == family], wiring.kinds[family]
            alike = [
                i + 1 for i, block in enumerate(self._blocks) if isinstance(block, UnitBlock) and block.unit is unit
            ]
            self._blocks.insert(
                max(alike, default=len(self._blocks)), Fold(self._draft, unit.machine.unit_noun, own, own)
            )

    def _fold(self, numbers: Ints, units: Ints) -> Fold:
        draft, fabric, sites = self._draft, self._draft.wiring.fabric, self._draft.sites
        groups = np.unique(fabric.group_of_unit[units])
        switches = counted(len(groups) * fabric.rails * fabric.planes, "leaf")
        switch_sites = sites.first_group + groups
        if self._level == _CORE:
            switches = f"{counted(len(numbers) * fabric.spines // fabric.pods, 'spine')}, {switches}"
            switch_sites = np.append(switch_sites, sites.first_pod + numbers)
        return Fold(draft, self._noun(self._level + 1), numbers, units, None, switches, switch_sites)

    def _switches(self) -> Switches | None:
        fabric, tier = self._draft.wiring.fabric, _TIERS[self._level]
        count = (fabric.cores, fabric.spines // fabric.pods, fabric.leaves // fabric.leaf_groups)[self._level]
        if not count or not self._draft.look.network:
            return None
        is_by_rail = self._level == _GROUP or (self._level == _POD and fabric.by_rail)
        return Switches(
            tier, range(self._number * count, (self._number + 1) * count), fabric.rails if is_by_rail else 0
        )

    def _links_below(self) -> list[Links]:
        draft, wiring, fabric = self._draft, self._draft.wiring, self._draft.wiring.fabric
        if not draft.look.network:
            return []
        if self._level == _GROUP:
            units = [wiring.kinds[family] for family in np.unique(draft.sites.family_of_unit[self._units]).tolist()]
            cables = [(unit, each) for unit in units for each in unit_link_classes(unit) if each.tier == "cable"]
            if len({each.full_label for _, each in cables}) > 1:
                return [links_of_kind(draft, unit, each._replace(per=unit.machine.name)) for unit, each in cables]
            alike = [links_of_kind(draft, unit, each) for unit, each in cables]
            return [links._replace(channels=np.concatenate([each.channels for each in alike])) for links in alike[:1]]
        if self._level == _POD:
            channels, pooled = np.arange(wiring.first_leaf_channel, wiring.first_core_channel), fabric.planes
        else:
            channels = np.arange(wiring.first_core_channel, wiring.channels)
            pooled = fabric.planes * fabric.spines_per_set
        per = "full " if np.ptp(fabric.group_sizes) else ""
        return [
            Links(each._replace(per=per + each.per), channels, draft.subject.has_traffic, pooled)
            for each in fabric_link_classes(wiring)
            if each.tier == _TIERS[self._level + 1]
        ]

    def _row_words(self, switches: Switches) -> tuple[str, str]:
        wiring, fabric, count = self._draft.wiring, self._draft.wiring.fabric, len(switches.numbers)
        remarks = [switch_name(wiring, switches.tier).full]
        if switches.rails > 1:
            remarks.append(f"{count // switches.rails if count > switches.rails else 'one'} per rail")
        if fabric.planes > 1 and self._level != _CORE:
            remarks.append(f"{fabric.planes} planes")
        if fabric.oversubscription > 1 and self._level == _GROUP and fabric.spines:
            remarks.append(f"{fabric.oversubscription:g}:1 oversubscribed")
        return counted(count, switches.tier), ", ".join(remarks)

    def draw(self, x: float, y: float, width: float, beside: float = 0.0) -> Drawn:
        draft, em, pad, switches = self._draft, self._draft.em, self._pad, self._switches()
        name = f"{('fabric', 'pod', 'group')[self._level]}{self._number}"
        gutter = Gutter(draft, x + pad, x + self.gutter, y + 0.8 * pad, self.is_labelled)
        titles = titles_of(self._noun(self._level), np.array([self._number]))[:-1]
        handle = (x, y, 0.0, 0.0)
        if self._is_framed:
            gpus = plural(int(draft.wiring.gpus_of_unit[self._units].sum()), "GPU")
            handle = gutter.title(
                draft.first_fitting(titles, self.gutter - pad - 0.7 * em, True) or f"{self._number}", gpus
            )
        rows, cabling = flowed(draft, self._blocks, width - 2 * pad), Cabling(draft, name, switches, width)
        links = self._links_below()
        level_with = self._first.offsets if isinstance(self._first, Tier) and not self.is_labelled else (0.0, 0.0)
        row_top = top = y + max(1.6 * pad, level_with[0])
        if switches:
            row_top = gutter.row(top, 0, BOX_EM * em, *self._row_words(switches))
            top = gutter.row(row_top + BOX_EM * em, cabling.gap, 0, links=links)
        elif links and self._level == _GROUP:
            top = gutter.row(top, cabling.gap, 0, links=links)
        top = max(top, gutter.y, y + level_with[1])
        self.offsets = row_top - y, top - y
        area = x + pad, top, width - 2 * pad
        bottom, ports = cabling.draw(rows, area, x + self.gutter, row_top, bool(links) and self._level == _GROUP)
        remarks = draft.keep_for_remarks([self._site], name, x + pad, bottom + draft.pad, width - 2 * pad)
        bottom += 1.2 * pad + (remarks + draft.pad if remarks else 0)
        if self._is_framed:
            kind, hosts = ("pod" if self._level == _POD else "group"), draft.hosts_of_units(self._units)
            frame = Part(name, titles[0], kind, (x, y, width, bottom - y), "region", "border")
            gpus = draft.wiring.gpus_in(range(self._units[0], self._units[-1] + 1))
            draft.add_frame(frame, handle, gpus, hosts, draft.can_fold(hosts))
        return Drawn(bottom, ports, name)


def _totals(draft: Draft) -> list[str]:
    wiring, fabric, gpus, units = draft.wiring, draft.wiring.fabric, Counter[str](), Counter[str]()
    for unit, count in zip(wiring.kinds, np.bincount(wiring.kind_of_unit).tolist(), strict=True):
        gpus[gpu_name(unit.gpu).full] += count * unit.gpus
        units[unit.machine.unit_noun] += count
    counts = (fabric.leaves, "leaf"), (fabric.spines, "spine"), (fabric.cores, "core")
    switches = [counted(count, tier) for count, tier in counts if count and draft.look.network]
    totals = [
        *(f"{count:,} × {name}" for name, count in gpus.items()),
        *(plural(n, noun) for noun, n in units.items()),
        *switches,
    ]
    if wiring.units == 1:
        totals[1:] = trays_label(wiring.unit(0)).split(", ")
    medium = [f"on {fabric.name}"] if fabric.exists and draft.look.network else []
    *phrases, last = "In all:", *listed(totals), *medium
    return [*phrases, f"{last}."]


def lay_out(draft: Draft, width_px: float) -> None:
    margin = 0.4 * draft.em  # for outlines and the marks on corners
    whole = Tier(draft, _CORE, 0, width_px - 2 * margin, {})
    draft.one_row_px = whole.min_width + 2 * margin
    width = min(width_px - 2 * margin, whole.max_width)
    bottom = whole.draw(margin, margin, width).bottom
    phrases = _totals(draft) if draft.sites.hosts > 1 else []
    if draft.meters:
        phrases.append("Traffic is the mean over a step.")
    lines = draft.wrapped(phrases, width)
    if lines:
        bottom += margin
    for line in lines:
        bottom += draft.line_px
        draft.write(line, margin + 1, bottom - draft.line_px / 2, "muted")
    draft.bounds = 0, 0, float(width + 2 * margin), float(bottom + margin)
