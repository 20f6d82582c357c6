"""A row of fabric switches, the blocks that flow beneath it, and the cables between them."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...network.parts import Element
from ..diagram.names import counted
from ..diagram.wires import Point, Rect, bottom, middle, top
from .draft import MAX_RAILS_DRAWN, Block, Draft, Drawn, Port
from .host import BOX_EM
from .sheet import CENTRE, Link, Mark, Part, packed, rounded, spread

GAP_EM = 0.9
RISER_EM = 0.75
_RAIL_STEP_EM = 0.3
_TRUNK = 1.9

Row = list[tuple[Block, float]]  # each with its width


class Switches(NamedTuple):
    tier: str
    numbers: range
    rails: int  # if each rail has switches of its own; 0 if every cable may go to any of them


class _Switch(NamedTuple):
    id: str
    rect: Rect
    rail: int | None
    numbers: range


def flowed(draft: Draft, blocks: Sequence[Block], width: float) -> list[Row]:
    """In one row if they fit; else in several, with room on the right for the trunk that feeds the lower ones."""
    gap, rows = GAP_EM * draft.em, [list[Block]()]
    if len(blocks) > 1 and sum(block.min_width + gap for block in blocks) - gap > width + 0.01:
        width -= RISER_EM * draft.em
    for block in blocks:
        if rows[-1] and sum(each.min_width + gap for each in rows[-1]) + block.min_width > width + 0.01:
            rows.append([])
        rows[-1].append(block)
    sized = []
    for row in rows:
        least, most = np.array([(block.min_width, block.max_width) for block in row]).T
        spare, slack = width - gap * (len(row) - 1) - least.sum(), np.maximum(most - least, 1e-6)
        widths = least + slack * spare / slack.sum()
        sized.append(list(zip(row, (widths if len(rows) > 1 else np.minimum(widths, most)).tolist(), strict=True)))
    return sized


class Cabling:
    def __init__(self, draft: Draft, name: str, switches: Switches | None, width: float) -> None:
        self._draft, self._name, self._switches = draft, name, switches
        rails, em = draft.wiring.fabric.rails, draft.em
        self._is_fan = switches is not None and not switches.rails
        self._step = _RAIL_STEP_EM * em * min(8 / max(rails, 1), 1)
        if switches is None:
            self.gap = 1.4 * em
        elif self._is_fan:
            self.gap = 4.2 * em if draft.subject.is_brief else max(4.2 * em, 0.06 * width)
        else:
            self.gap = 2.4 * em + self._step * rails

    def _add(
        self, source: str, port: Port, points: Sequence[Point], weight: float = 1.0, more: Sequence[Element] = ()
    ) -> None:
        weight = _TRUNK if port.rail is None and weight == 1 else weight
        colour, elements = self._draft.rail_colour(port.rail), (*port.elements, *more)
        self._draft.links.append(Link(source, port.part, tuple(points), "network", colour, weight, elements))

    def _draw_blocks(self, rows: list[Row], x: float, y: float) -> tuple[float, list[tuple[float, list[list[Port]]]]]:
        """Returns their bottom, and for each row its top and the ports of each block in it."""
        em, lowest, placed = self._draft.em, y, []
        for row in rows:
            start, drawn = x, list[Drawn]()
            row_y = lowest + 1.5 * em if placed else lowest
            for block, block_width in row:
                drawn.append(block.draw(start, row_y, block_width, lowest))
                start, lowest = start + block_width + GAP_EM * em, max(lowest, drawn[-1].bottom)
            self._draft.level_bottoms(drawn)
            placed.append((row_y, [each.ports for each in drawn]))
        return lowest, placed

    def draw(
        self, rows: list[Row], area: tuple[float, float, float], left: float, row_top: float, has_cables: bool
    ) -> tuple[float, list[Port]]:
        """`area` is the left, top and width of the blocks. Returns their bottom, and the switches' own ports."""
        draft, em, (x, y, width) = self._draft, self._draft.em, area
        lowest, placed = self._draw_blocks(rows, x, y)
        first, riser_x = placed[0][1], x + width - 0.2 * em
        if not self._switches and not has_cables:
            return lowest, [port for ports in first for port in ports]
        if not self._switches and not draft.wiring.fabric.is_cable:
            for port in first[0]:
                self._add("", port, [(port.at[0], y - 0.9 * em), port.at])
                draft.marks.append(Mark("dot", port.at[0], y - 0.9 * em, 0.2 * em, draft.rail_colour(port.rail)))
            return lowest, []
        riser = Port((riser_x, y - 0.4 * em), f"{self._name}-trunk", None) if len(rows) > 1 else None
        right = x + width - (RISER_EM * em if riser else 0)
        if self._is_fan:
            switches = self._draw_any([port.at[0] for ports in first for port in ports], left, right, row_top)
            self._fan(switches, first, y, riser)
        else:
            switches = self._draw_by_rail(first[0], left, right, row_top) if self._switches else []
            self._name_rails(switches, right)
            self._rails(switches, [port for ports in first for port in ports], y, riser)
        for row_y, blocks in placed[1:]:
            for ports in blocks:
                self._branch(riser, ports, row_y - 0.8 * em)
        return lowest, [Port(top(each.rect), each.id, each.rail, self._uplinks(each)) for each in switches]

    def _uplinks(self, switch: _Switch) -> tuple[Element, ...]:
        assert self._switches
        kind = "leaf uplinks" if self._switches.tier == "leaf" else "spine uplinks"
        return tuple(Element(kind, number) for number in switch.numbers)

    def _add_switches(
        self, runs: Sequence[range], rails: Sequence[int | None], xs: Sequence[float], y: float, width: float
    ) -> list[_Switch]:
        assert self._switches
        draft, tier, switches, forms = self._draft, self._switches.tier, [], []
        for run, rail, x in zip(runs, rails, xs, strict=True):
            rect, noun = (x - width / 2, y, width, BOX_EM * draft.em), tier.capitalize()
            if len(run) == 1:
                forms.append([f"{noun} {run[0]}", f"{run[0]}"])
            else:
                several = counted(len(run), tier)
                nouns = several.partition(" ")[2].capitalize()
                forms.append([f"{nouns} {run[0]}–{run[-1]}", several, f"× {len(run)}", f"×{len(run)}"])
            elements = tuple(Element(tier, number) for number in run)  # pyright: ignore[reportArgumentType]
            name, fill, outline = f"{tier}{run[0]}", draft.rail_fill(rail), draft.rail_colour(rail)
            switches.append(_Switch(name, rect, rail, run))
            draft.parts.append(Part(name, forms[-1][0], tier, rect, fill, outline, elements, is_stack=len(run) > 1))
        draft.name_alike([switch.rect for switch in switches], forms)
        return switches

    def _draw_by_rail(self, ports: list[Port], left: float, right: float, y: float) -> list[_Switch]:
        """Each over its own cable into the first block, where that has one on every rail."""
        assert self._switches
        em, (_, numbers, rails) = self._draft.em, self._switches
        if rails > MAX_RAILS_DRAWN or (right - left) / rails < 1.3 * em:
            return self._add_switches([numbers], [None], [(left + right) / 2], y, right - left - 0.5 * em)
        x_of_rail = {port.rail: port.at[0] for port in reversed(ports)}
        if set(x_of_rail) == set(range(rails)):
            wishes = [x_of_rail[rail] for rail in range(rails)]
        else:
            wishes = spread(rails, left, right)
        least_step = min([9 * em, *(b - a for a, b in pairwise(sorted(wishes)))])
        pitch = min(max(least_step, 2.4 * em), (right - left) / rails)
        order = sorted(range(rails), key=wishes.__getitem__)
        x_of = dict(zip(order, packed(sorted(wishes), [pitch] * rails, left, right), strict=True))
        size = len(numbers) // rails
        runs = [numbers[rail * size : (rail + 1) * size] for rail in range(rails)]
        width = pitch - (0.6 * em if size > 1 else min(0.6 * em, 0.12 * pitch))
        return self._add_switches(runs, range(rails), [x_of[rail] for rail in range(rails)], y, width)

    def _name_rails(self, switches: list[_Switch], right: float) -> None:
        """Beside the cable that leaves each switch, if there is room for every name."""
        draft, xs = self._draft, sorted(middle(switch.rect)[0] for switch in switches)
        needed = draft.width(f"rail {len(xs)}", False, draft.small_px) + 0.5 * draft.em
        if len(xs) > 1 and needed <= np.diff([*xs, right + draft.pad]).min():
            for switch in switches:
                (x, y), colour = bottom(switch.rect), draft.rail_colour(switch.rail)
                draft.write(
                    f"rail {switch.rail}", x + 0.28 * draft.em, y + 1.05 * draft.em, colour, size=draft.small_px
                )

    def _draw_any(self, over: list[float], left: float, right: float, y: float) -> list[_Switch]:
        """The first, the last and those that differ, with dots for the ones between."""
        assert self._switches
        draft, em, (tier, numbers, _) = self._draft, self._draft.em, self._switches
        width = draft.width(f"{tier.capitalize()} {numbers[-1]}", False, draft.small_px) + 1.0 * em
        room = min(max(int((right - left) / (width + 1.5 * em)), 2), 6)
        differing = [
            each.index for topic in draft.topics for each in topic.elements if each.kind in (tier, f"{tier} uplinks")
        ]
        wanted = [numbers[0], numbers[-1], *(each for each in differing[:50] if each in numbers)]
        wanted += numbers if len(numbers) <= room else numbers[: min(room, 4) - 1]
        shown = sorted(list(dict.fromkeys(wanted))[:room])
        width = min(width + 1.2 * em, (right - left) / len(shown) - 1.4 * em)
        reach = min((right - left) / 2, 5.5 * em * len(shown))
        centre = min(max((min(over) + max(over)) / 2, left + reach), right - reach)
        xs = spread(len(shown), centre - reach, centre + reach)
        for i in np.flatnonzero(np.diff(shown) > 1).tolist():
            draft.write("…", (xs[i] + xs[i + 1]) / 2, y + 0.95 * em, "text", CENTRE, True)
        return self._add_switches([range(each, each + 1) for each in shown], [None] * len(shown), xs, y, width)

    def _fan(self, switches: list[_Switch], blocks: list[list[Port]], y: float, riser: Port | None) -> None:
        """Every switch to every port. A card, whose own switches are not drawn, takes one trunk from each."""
        ports, size = [riser] if riser else [], 0.5 * self._draft.em
        if riser:
            joint = riser.at[0] - size / 2, riser.at[1] - size / 2, size, size
            self._draft.parts.append(Part(riser.part, "Trunk", "bus", joint, "network", None))
        for own in blocks:
            is_card = len(own) > 1 and len({port.part for port in own}) == 1
            ports += [Port(((own[0].at[0] + own[-1].at[0]) / 2, own[0].at[1]), own[0].part, None)] if is_card else own
        xs = [*(port.at[0] for port in ports), *(middle(each.rect)[0] for each in switches)]
        span, fabric = max(max(xs) - min(xs), 1), self._draft.wiring.fabric
        for port in ports:
            x, end = port.at[0], min(port.at[1], y)
            spines = {each.index: fabric.spines_of(each.index) for each in port.elements if each.kind == "leaf uplinks"}
            for switch in switches:
                start = bottom(switch.rect, 0.5 + 0.4 * (x - middle(switch.rect)[0]) / span)
                uplinks = [
                    Element("uplink", switch.numbers[0], leaf)
                    for leaf, own in spines.items()
                    if switch.numbers[0] in own
                ]
                points = [start, (x, end), *([port.at] if port.at[1] > end else [])]
                self._add(switch.id, port, points, 1.2 if port.rail is None else 0.7, uplinks)

    def _rails(self, switches: list[_Switch], ports: list[Port], y: float, riser: Port | None) -> None:
        """Each rail runs level at a height of its own, and cables drop from it."""
        draft, em = self._draft, self._draft.em
        by_rail = defaultdict[int | None, list[Port]](list)
        for port in ports:
            by_rail[port.rail].append(port)
        step = self._step if switches else 0
        source_of = {switch.rail: switch for switch in switches}
        for rail, own in by_rail.items():
            level = y - 0.7 * em - step * (rail or 0)
            if not switches:  # two units, cabled to each other
                source, start, own = own[0].part, own[0].at, own[1:]
            else:
                switch = source_of.get(rail, switches[len(switches) // 2])
                source, start = switch.id, bottom(switch.rect)
            for port in own:
                x = port.at[0]
                if abs(x - start[0]) < 1:
                    self._add(source, port, [(x, start[1]), port.at])
                else:
                    self._add(source, port, rounded([start, (start[0], level), (x, level), port.at], 0.35 * em))
            if riser:
                path = [start, (start[0], level), (riser.at[0], level)]
                self._add(source, riser._replace(rail=rail), rounded(path, 0.35 * em))
        if riser:
            reach = 0.5 * em + step * max(rail or 0 for rail in by_rail)
            bar = riser.at[0] - 0.17 * em, riser.at[1] - reach, 0.34 * em, reach
            draft.parts.append(Part(riser.part, "Trunk", "bus", bar, "network", None))

    def _branch(self, riser: Port | None, ports: list[Port], level: float) -> None:
        """From the trunk on the right, along the top of a lower row."""
        assert riser
        if len({port.part for port in ports}) == 1:
            ports = [
                Port(((ports[0].at[0] + ports[-1].at[0]) / 2, ports[0].at[1]), ports[0].part, None, ports[0].elements)
            ]
        if ports:
            end = min(ports, key=lambda port: port.at[0])
            path = [riser.at, (riser.at[0], level), (end.at[0], level), *([end.at] if len(ports) == 1 else [])]
            self._add(riser.part, end._replace(rail=None, elements=()), rounded(path, 0.5 * self._draft.em))
        if len(ports) > 1:
            for port in ports:
                self._add(riser.part, port, [(port.at[0], level), port.at])
