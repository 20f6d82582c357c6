"""The card that stands for folded siblings: their count, a lot for each way in which they differ, and small cells."""

import math
from typing import NamedTuple

import numpy as np

from ...core.arrays import Floats, Ints
from ...core.units import plural
from ..diagram.wires import Rect
from .differences import MOODS
from .draft import MAX_RAILS_DRAWN, Draft, Drawn, Holdings, Port, Zone
from .folding import Lot, lots_of, runs_text
from .remarks import listed
from .sheet import RIGHT, Mark, Part, spread

STACK_EM = 0.45  # how far the cards behind it show
_COLUMN_EM = 13.0
_MIN_BANNER_EM = 29.0
_MIN_WORDED_EM = 9.0
_MAX_GPU_CELLS = 72
_MAX_CELLS = 320
_MAX_NUMBERED_CELLS = 48
_SWATCHES_IN_A_CELL = 4
_OUTLINES = MOODS | {"": "border"}


class Members(NamedTuple):
    """Units or trays, with the numbers that they go by."""

    noun: str
    numbers: Ints
    first_gpus: Ints
    gpus: int  # in each
    trays: int  # in each
    hosts: Ints  # all of theirs


def titles_of(noun: str, numbers: Ints) -> list[str]:
    """From the fullest to the briefest."""
    counted, runs = plural(len(numbers), noun), runs_text(numbers)
    name = noun if len(numbers) == 1 else counted.partition(" ")[2]
    names = dict.fromkeys([name.capitalize(), name.replace("scalable unit", "SU"), name.split()[-1].capitalize()])
    return [f"{each[0].upper()}{each[1:]} {runs}" for each in names if runs and not each.startswith("Unit")] + [counted]


def _seat(draft: Draft, members: Members) -> tuple[Ints, Ints, Ints]:
    """The members' devices; and for each, its member and its GPU's number in that."""
    devices = draft.devices_of_hosts(members.hosts)
    gpus = draft.cluster.gpu_of[devices]
    member = np.searchsorted(members.first_gpus, gpus, side="right") - 1
    return devices, member, gpus - members.first_gpus[member]


def gpu_cells(draft: Draft, members: Members, area: Rect, max_cell_em: float = 1.7) -> float:
    """A cell for each GPU, and a block of them for each member. Returns the height used."""
    (x, y, width, height), count, em = area, len(members.numbers), draft.em
    rows = members.gpus // members.trays if 1 < members.trays <= 18 else math.ceil(members.gpus / 8)
    if rows > 4:
        rows = math.ceil(math.sqrt(members.gpus / 4))
        rows = next((n for n in range(rows, 2 * rows) if members.gpus % n == 0), rows)
    columns, gap = math.ceil(members.gpus / rows), 0.45 * em
    indent = draft.width(str(members.numbers[-1]), False, draft.small_px) + 0.3 * em if count > 1 else 0
    least = 1.2 * draft.small_px  # the pitch that a member's number needs

    def cell_px(across: int) -> tuple[float, float]:
        down, wide = math.ceil(count / across), ((width + gap) / across - gap - indent) / columns
        tall = min(wide, max_cell_em * em, (height / down - 0.2 * em) / rows)
        return min(wide, (1.8 if rows == 1 else 1) * max_cell_em * em), tall

    # Cells that are wide enough to see come first, then the tallest, and then the fewest columns.
    across = max(range(1, count + 1), key=lambda n: (cell_px(n)[0] > 0.7 * em, cell_px(n)[1] // 0.5, -n))
    (wide, tall), down = cell_px(across), math.ceil(count / across)
    tall = max(tall, min(wide, 0.9 * em))
    step_y = max(tall * rows + (0.2 if rows == 1 else 0.6) * em, least)
    lefts = x + np.arange(count) // down * (width + gap) / across + indent
    margin = max(least - rows * tall, 0) / 2
    tops = y + margin + np.arange(count) % down * step_y
    if indent:
        for number, left, top in zip(members.numbers.tolist(), lefts.tolist(), tops.tolist(), strict=True):
            draft.write(str(number), left - 0.3 * em, top + rows * tall / 2 - 0.5, "muted", RIGHT, size=draft.small_px)
    devices, member, gpu = _seat(draft, members)
    column, row = np.divmod(gpu, rows) if members.trays > 1 else np.divmod(gpu, columns)[::-1]
    seam = min(0.14 * em, 0.16 * wide)
    sizes = np.tile((wide - seam, tall - seam), (len(devices), 1))
    rects = np.column_stack([lefts[member] + column * wide, tops[member] + row * tall, sizes])
    if draft.cluster.splits:  # a GPU's instances stand side by side in its cell
        rects[:, 2] /= np.bincount(draft.cluster.gpu_of)[draft.cluster.gpu_of[devices]]
        rects[:, 0] += rects[:, 2] * draft.cluster.instance_of[devices]
    draft.device_rects[devices], draft.has_own_cell[devices] = rects, True
    draft.add_swatches(rects, devices, np.arange(len(devices)))
    return (down - 1) * step_y + rows * tall + 2 * margin


def _cell_grid(count: int, per_block: int, area: Rect, em: float) -> Floats:
    """Equal cells, wider than they are tall. Rows break where blocks do, if they can."""
    x, y, width, height = area
    fitting = (n for n in range(1, count + 1) if math.ceil(count / n) * width / n / 1.5 <= height)
    across = max(next(fitting, count), math.ceil(width / (3.4 * em)))
    across = next((n for n in range(across, int(1.5 * across) + 1) if per_block % n == 0 or n % per_block == 0), across)
    wide = width / across
    seam = min(0.25 * em, 0.16 * wide)
    tall = min(max(height / math.ceil(count / across), wide / 1.5), wide / 1.15)
    tall = min(max(tall, 0.45 * em), 2.3 * em)
    row, column = np.divmod(np.arange(count), across)
    block_gaps = row // (per_block // across) * 0.35 * em if per_block % across == 0 and per_block > across else 0
    sizes = np.tile((wide - seam, tall - seam), (count, 1))
    return np.column_stack([x + column * (width + seam) / across, y + row * tall + block_gaps, sizes])


def _member_cells(draft: Draft, members: Members, area: Rect, per_block: int) -> float:
    """A cell for each member, or for each few where there are hundreds. Returns the height used."""
    count, em = len(members.numbers), draft.em
    per_cell = 2 ** max(math.ceil(math.log2(count / _MAX_CELLS)), 0)
    cells = _cell_grid(math.ceil(count / per_cell), max(per_block // per_cell, 1), area, em)
    (wide, tall), strips = cells[0, 2:].tolist(), cells
    has_room = wide >= draft.width(str(members.numbers[-1]), False, draft.small_px) + 0.3 * em and tall >= 1.55 * em
    if count <= _MAX_NUMBERED_CELLS and has_room:
        strip = max(tall - 1.35 * em, 0.3 * em) if draft.subject.has_shards else 0
        for number, first, rect in zip(members.numbers.tolist(), members.first_gpus, cells.tolist(), strict=True):
            name = f"{members.noun.capitalize()} {number}"
            draft.parts.append(Part(f"cell{first}", name, "cell", tuple(rect), "part", "edge"))
        heads = [(x, y, wide, tall - strip) for x, y in cells[:, :2].tolist()]
        draft.name_alike(heads, [[str(number)] for number in members.numbers.tolist()], "muted")
        strips = cells + np.array((1, tall - strip - 1, -2, strip - tall))
    devices, member, gpu = _seat(draft, members)
    cell, size = member // per_cell, per_cell * members.gpus
    along = (member % per_cell * members.gpus + gpu) / size
    draft.device_rects[devices] = cells[cell] * (1, 1, 1 / size, 1) + np.outer(along * wide, (1, 0, 0, 0))
    slices = min(_SWATCHES_IN_A_CELL, size) if wide >= 0.8 * em else 1
    swatches = np.repeat(strips, slices, axis=0) * (1, 1, 1 / slices, 1)
    swatches[:, 0] += np.tile(np.arange(slices), len(cells)) * swatches[:, 2]
    draft.add_swatches(swatches, devices, cell * slices + (along * slices).astype(np.intp))
    bottom = float(cells[-1, 1] + tall)
    if per_cell > 1:
        scale = plural(per_cell, members.noun)
        text = draft.first_fitting([f"A cell is {scale}", f"{scale} a cell"], area[2])
        draft.write(text, area[0], bottom + 0.8 * em, "muted")
        bottom += 1.4 * em
    return bottom - area[1]


class Fold:
    """Of the trays of one rack, if `owner` is given; else of units, which may fill whole leaf groups or pods."""

    def __init__(
        self,
        draft: Draft,
        noun: str,
        numbers: Ints,
        members: Ints,
        owner: int | None = None,
        switches: str = "",
        switch_sites: Ints | None = None,
    ) -> None:
        self._draft, self._noun, self._numbers, self._owner = draft, noun, numbers, owner
        self._members, self._switches, self._switch_sites = members, switches, switch_sites
        sites = draft.sites
        if owner is None:
            family, member_of_site = sites.family_of_unit[members], sites.unit_of_site
        else:
            family = np.zeros_like(members)
            member_of_site = np.append(np.arange(sites.hosts), np.full(sites.core + 1 - sites.hosts, -1))
        max_lots = 4 if draft.is_narrow else 6
        self._lots = lots_of(members, family, member_of_site, draft.topics, 2 if draft.subject.is_brief else max_lots)
        self.id = f"fold-{noun.replace(' ', '-')}-{members[0]}"
        self.rect: Rect = (0, 0, 0, 0)
        self.unremarked: list[int] = []  # trays whose lots are too narrow for words, which their rack then has
        self.gutter, self.is_labelled = 0.0, False
        columns = min(math.ceil(len(self._lots) / 3), 2)
        self.min_width = draft.em * (7.6 if owner is not None else 11.0 * columns)
        self.max_width = draft.em * max(_COLUMN_EM * min(len(self._lots), 3) + 1, 18.0)
        self.cells_height = 0.0

    def _members_of(self, lot: Lot) -> Members:
        draft, wiring = self._draft, self._draft.wiring
        if self._owner is not None:
            numbers, gpus = lot.members - wiring.first_host[self._owner], int(draft.sites.gpus_of_host[lot.members[0]])
            return Members("tray", numbers, draft.sites.first_gpu[lot.members], gpus, 1, lot.members)
        unit, hosts = wiring.unit(lot.members[0]), draft.hosts_of_units(lot.members)
        return Members(unit.machine.unit_noun, lot.members, wiring.first_gpu[lot.members], unit.gpus, unit.hosts, hosts)

    def _contents(self) -> list[str]:
        wiring, members = self._draft.wiring, self._members
        if self._owner is not None:
            return [plural(int(self._draft.sites.gpus_of_host[members].sum()), "GPU")]
        names = {wiring.kinds[kind].machine.name for kind in np.unique(wiring.kind_of_unit[members]).tolist()}
        gpus = plural(int(wiring.gpus_of_unit[members].sum()), "GPU")
        if not self._switches:
            return [f"{names.pop()},", gpus] if len(names) == 1 else [gpus]
        nouns = {wiring.unit(lot.members[0]).machine.unit_noun for lot in self._lots}
        units = plural(len(members), nouns.pop() if len(nouns) == 1 else "unit")
        sizes = np.unique(wiring.fabric.group_of_unit[members], return_counts=True)[1]
        uneven = [f"{sizes.min()} to {sizes.max()} a leaf"] if np.ptp(sizes) else []
        return listed([*self._switches.split(", "), units, *uneven, gpus])

    def _heading(self, titles: list[str], count: int, x: float, y: float, width: float) -> float:
        draft, times = self._draft, f"× {count:,}" if count > 1 else ""
        room = width - draft.width(times, True) - 0.4 * draft.em
        title = draft.first_fitting(titles[:-1], room, True)
        if title and times:
            draft.write(times, x + width, y + draft.line_px / 2, align=RIGHT, bold=True)
        words = titles[-1].split()
        title = title or draft.first_fitting([titles[-1], f"{words[0]} {words[-1]}"] if times else (), width, True)
        lines = [title] if title else draft.wrapped([titles[-1 if times else 0]], width, True)
        for i, line in enumerate(lines):
            draft.write(line, x, y + (i + 0.5) * draft.line_px, bold=True)
        return len(lines) * draft.line_px

    def _titles(self, noun: str, numbers: Ints) -> list[str]:
        wiring = self._draft.wiring
        if noun == "box" and len(numbers) == 1 and wiring.first_host[numbers[0]] < len(wiring.host_names):
            return [wiring.host_name(numbers[0]), *titles_of(noun, numbers)]
        return titles_of(noun, numbers)

    def _lot_body(self, lot: Lot, home: str, x: float, y: float, width: float, height: float) -> float:
        """Returns its bottom."""
        draft, members, wiring = self._draft, self._members_of(lot), self._draft.wiring
        area = x, y + 0.3 * draft.em, width, height
        has_room = len(lot.members) <= 3 and height >= 10 * draft.em and members.gpus <= _MAX_GPU_CELLS
        if len(lot.members) == 1 or len(lot.members) * members.gpus <= _MAX_GPU_CELLS or has_room:
            y = area[1] + gpu_cells(draft, members, area)
        else:
            groups = wiring.fabric.group_of_unit[draft.sites.unit_of_host[members.hosts[:: members.trays]]]
            sizes = np.unique(groups, return_counts=True)[1]
            has_equal_groups = len(sizes) > 1 and not np.ptp(sizes)
            y = area[1] + _member_cells(draft, members, area, int(sizes[0]) if has_equal_groups else 1)
        y += 0.3 * draft.em
        if self._owner is not None and lot.kind and width < _MIN_WORDED_EM * draft.em:
            self.unremarked += lot.members.tolist()
            return y
        sites = lot.members if self._owner is not None else draft.sites_of_units(lot.members)
        y += draft.keep_for_remarks(sites, home, x, y, width)
        if draft.subject.has_shards:
            lines = 1 if width > 19 * draft.em or len(lot.members) == 1 else 2
            draft.holdings.append(Holdings((x, y, width, lines * draft.line_px), draft.devices_of_hosts(members.hosts)))
            y += lines * draft.line_px
        return y

    def _add_zone(self, lot: Lot, rect: Rect) -> None:
        members = self._members_of(lot)
        first = int(members.first_gpus[0])
        carries = range(first, first + members.gpus) if len(lot.members) == 1 else None
        self._draft.zones.append(Zone(rect, rect, carries, members.hosts[:1], False, True))

    def _draw_lots(self, x: float, y: float, width: float) -> float:
        """Each goes in the column that is shortest so far."""
        draft, pad = self._draft, 0.4 * self._draft.em
        columns = max(min(int(width / (10 * draft.em)), len(self._lots)), 1)
        bottoms, lot_width = [y] * columns, (width + pad) / columns - pad
        is_mixed = len(set(draft.wiring.kinds)) > 1 and bool(self._switches)
        for number, lot in enumerate(self._lots):
            column, members, name = bottoms.index(min(bottoms)), self._members_of(lot), f"{self.id}-lot{number}"
            left, top, inner = x + column * (lot_width + pad), bottoms[column] + pad, lot_width - 2 * pad
            titles = self._titles(members.noun, members.numbers)
            if not lot.kind and len(members.numbers) > 1 and any(each.kind for each in self._lots):
                titles[-1] = titles[-1].replace(" ", " other ", 1)
            bottom = top + 0.7 * pad + self._heading(titles, len(lot.members), left + pad, top + 0.7 * pad, inner)
            if is_mixed:
                machine = draft.elided(draft.wiring.unit(lot.members[0]).machine.name, inner)
                draft.write(machine, left + pad, bottom + draft.line_px / 2, "muted")
                bottom += draft.line_px
            height = self.cells_height * (0.35 if lot.kind else 0.6)
            bottoms[column] = self._lot_body(lot, name, left + pad, bottom, inner, height) + 0.5 * pad
            rect = left, top, lot_width, bottoms[column] - top
            title = self._titles(members.noun, members.numbers)[0]
            draft.parts.append(Part(name, title, "lot", rect, "tray", _OUTLINES.get(lot.kind, "text")))
            self._add_zone(lot, rect)
        return max(bottoms)

    def draw(self, x: float, y: float, width: float, beside: float = 0.0) -> Drawn:
        draft, pad, count = self._draft, self._draft.pad, len(self._numbers)
        behind = STACK_EM * draft.em if count > 1 else 0
        width -= behind
        titles, lot, floor = self._titles(self._noun, self._numbers), self._lots[0], beside - behind
        is_plain = len(self._lots) == 1 and (not lot.kind or not self._switches)
        is_banner = is_plain and width > _MIN_BANNER_EM * draft.em  # its words stand beside its cells, not over them
        left, inner = x + pad, draft.gutter - pad if is_banner else width - 2 * pad
        bottom = y + 0.8 * pad + self._heading(titles, count, left, y + 0.8 * pad, inner)
        for line in draft.wrapped(self._contents(), inner):
            draft.write(line, left, bottom + draft.line_px / 2, "muted")
            bottom += draft.line_px
        heading_bottom = bottom + 0.7 * pad
        if is_banner:
            left, inner, bottom = left + draft.gutter, width - 2 * pad - draft.gutter, y + 0.6 * pad
        if self._switch_sites is not None:
            bottom += draft.keep_for_remarks(self._switch_sites, self.id, left, bottom, inner)
        spare = floor - bottom - (4.0 if draft.subject.has_shards else 1.4) * draft.em
        self.cells_height = min(max(spare, (3.5 if draft.subject.is_brief else 6.0) * draft.em), 24 * draft.em)
        if is_plain:
            bottom = max(
                self._lot_body(lot, self.id, left, bottom, inner, self.cells_height) + 0.5 * pad, heading_bottom
            )
        else:
            bottom = self._draw_lots(left, bottom, inner) + pad
        bottom = floor if 0 < floor - bottom < 0.25 * (floor - y) else bottom
        self.rect = x, y, width, bottom - y
        outline = _OUTLINES.get(lot.kind, "text") if is_plain and lot.kind else "edge"
        draft.parts.append(Part(self.id, titles[0], "fold", self.rect, "unit", outline, is_stack=count > 1))
        draft.marks.append(Mark("unfold", x + 0.1 * draft.em, y + 0.1 * draft.em, 0.45 * draft.em))
        if is_plain:
            self._add_zone(lot, self.rect)
        else:
            draft.zones.append(Zone(self.rect, self.rect, None, self._members_of(lot).hosts[:1], False))
        return Drawn(bottom + behind, self._ports(x, y, width))

    def _ports(self, x: float, y: float, width: float) -> list[Port]:
        wiring, em = self._draft.wiring, self._draft.em
        owners = [lot.members[0] for lot in self._lots] if self._owner is None else [self._owner]
        rails = max(wiring.unit(owner).rails for owner in owners)
        if rails > MAX_RAILS_DRAWN:
            return [Port((x + width / 2, y), self.id, None)]
        reach = min(0.45 * em * rails, width / 2 - em)
        xs = spread(rails, x + width / 2 - reach, x + width / 2 + reach)
        return [Port((at, y), self.id, rail) for rail, at in enumerate(xs)]
