"""An NVL72 rack, as its elevation or as its wiring. Every GPU has a link to every NVSwitch, through the backplane."""

import math

import numpy as np

from .drawing import Drawing, Panel
from .names import switches_by_tray
from .wires import COARSE, FINE, HOST, NETWORK, Point, Rect, bottom, bounds, middle, top

_GPU_WIDTH, _GPU_HEIGHT, _GPU_PITCH = 128, 54, 134
_HANDLE, _STRIP_HEIGHT, _HEADING_HEIGHT = 40, 22, 32
_LANE, _RAIL_GAP = 1.2, 8
_BACKPLANE_WIDTH, _SWITCH_TRAY_PITCH = 76, 46
_UPPER_TRAYS_SHARE = 10 / 18
_SHELF_HEIGHT = 56


class _Trays:
    """Compute trays: a strip of NICs and CPUs over a row of GPUs, with lanes that keep links from under them."""

    def __init__(self, drawing: Drawing) -> None:
        self.drawing = drawing
        self.unit = unit = drawing.unit
        drawing.fine_scale, drawing.host_scale = 1.15, 0.33
        self.per_tray = unit.machine.gpus_on_a_host
        self.width = self.per_tray * _GPU_PITCH + _HANDLE + 4
        self.gpus_y = 15 + _STRIP_HEIGHT if {HOST, NETWORK} & set(drawing.layers) else 6
        self.height = self.gpus_y + _GPU_HEIGHT + 10
        self.pitch = self.height + 4
        self.rails_width = (unit.rails + 3) * _RAIL_GAP
        self.ways: dict[int, list[Point]] = {}  # from each GPU to the edge of its tray
        self.nvlinks = {(min(a, b), max(a, b)): link for link, a, b in drawing.links("nvlink")}
        self._lowest_cable: dict[tuple[int, float], tuple[float, list[int]]] = {}

    def gpus(self, host: int) -> range:
        return range(host * self.per_tray, (host + 1) * self.per_tray)

    def links(self, gpus: range | list[int], switches: range | list[int]) -> list[int]:
        pairs = ((gpu, switch) for gpu in gpus for switch in switches)
        return [self.nvlinks[pair] for pair in pairs if pair in self.nvlinks]

    def place(self, host: int, x: float, y: float, faces_right: bool) -> None:
        drawing, unit, rects = self.drawing, self.unit, self.drawing.rects
        first_x = x + (_HANDLE if faces_right else 10)
        handle = (x if faces_right else x + self.width - _HANDLE, y, _HANDLE, self.height)
        drawing.panels.append(Panel("tray", (x, y, self.width, self.height), (str(host),), self.gpus(host), handle))
        for i, gpu in enumerate(self.gpus(host)):
            rects[gpu] = first_x + i * _GPU_PITCH, y + self.gpus_y, _GPU_WIDTH, _GPU_HEIGHT
            depth = self.per_tray - i if faces_right else i + 1
            start = bottom(rects[gpu])
            lane_y = start[1] + depth * 8 / self.per_tray
            self.ways[gpu] = [start, (start[0], lane_y), (x + self.width if faces_right else x, lane_y)]
        span = self.per_tray * _GPU_PITCH
        for kind, width in (("cpu", 84), ("nic", 74)):
            parts = [part for part in unit.parts(kind) if unit.host_of(part) == host]
            width = min(width, span / max(len(parts), 1) / 1.8)
            for i, part in enumerate(parts):
                centre = span * (i + 0.5) / len(parts)
                if kind == "nic" and len(parts) == 2 * unit.counts["cpu"] // unit.hosts:  # one each side of its CPU
                    centre += 0.2 * span / len(parts) * (1 if i % 2 else -1)
                rects[part] = first_x - 3 + centre - width / 2, y + 6, width, max(self.gpus_y - 15, 0.01)
        cables = [(link, nic) for link, nic, _ in drawing.links("network") if unit.host_of(nic) == host]
        if cables:
            self._cables(cables, x if faces_right else x + self.width, -1 if faces_right else 1)

    def _cables(self, cables: list[tuple[int, int]], edge_x: float, outward: int) -> None:
        """Each rail has a riser beside the trays. From afar, a tray has one stub to them all."""
        drawing, rails, stubs = self.drawing, self.unit.rails, []
        for link, nic in cables:
            rail, (x, y) = self.unit.rail_of(nic), top(drawing.rects[nic])
            rank = rail if outward < 0 else rails - 1 - rail
            lane_y, rail_x = y - _LANE * (1.5 + rank * 3 / max(rails - 1, 1)), edge_x + outward * _RAIL_GAP * (rank + 2)
            drawing.routes[link] = [(x, y), (x, lane_y), (rail_x, lane_y)]
            drawing.bundle([drawing.routes[link]], [link], FINE)
            stubs.append([(edge_x, y + _STRIP_HEIGHT / 2), (rail_x, y + _STRIP_HEIGHT / 2)])
            lowest, links = self._lowest_cable.get((rail, rail_x), (0.0, []))
            self._lowest_cable[rail, rail_x] = max(lowest, y + _STRIP_HEIGHT / 2), [*links, link]
        drawing.bundle(stubs, [link for link, _ in cables], COARSE)

    def finish(self, spreads_exits: bool = False) -> None:
        """The risers leave by the top edge: straight up, or each over its rail's column of GPUs."""
        drawing, rails = self.drawing, self.unit.rails
        for (rail, x), (lowest, links) in self._lowest_cable.items():
            turn_y, exit_x = 8 + (rails - 1 - rail) * 26 / rails, drawing.width * (rail + 0.5) / rails
            way = [(x, turn_y), (exit_x, turn_y), (exit_x, 0.0)] if spreads_exits else [(x, 0.0)]
            drawing.bundle([[(x, lowest), *way]], links)
            drawing.exits.append((rail, way[-1][0]))
            for link in links:
                drawing.routes[link] = [*drawing.routes[link], *way]
        for link, first, second in drawing.links("host"):
            drawing.routes[link] = self._host_link(first, second)
            drawing.bundle([drawing.routes[link]], [link])

    def _host_link(self, first: int, second: int) -> list[Point]:
        rects = self.drawing.rects
        if min(first, second) < self.unit.gpus:
            gpu, upper = rects[min(first, second)], rects[max(first, second)]
            x = middle(upper)[0] + np.clip(middle(gpu)[0] - middle(upper)[0], -0.3 * upper[2], 0.3 * upper[2])
            return [(x, bottom(upper)[1]), (float(np.clip(x, gpu[0] + 4, gpu[0] + gpu[2] - 4)), gpu[1])]
        left, right = sorted((rects[first], rects[second]), key=lambda rect: middle(rect)[0])
        if self.unit.part_kinds[first] == self.unit.part_kinds[second]:
            (x0, y), (x1, _) = bottom(left, 0.95), bottom(right, 0.05)
            return [(x0, y), (x0, y + 4), (x1, y + 4), (x1, y)]
        return [(left[0] + left[2], middle(left)[1]), (right[0], middle(right)[1])]

    def join(self, gpus: range, rect: Rect, switch_ways: dict[int, list[Point]]) -> None:
        """A backplane. From close by it opens into a crossbar: a bar for each switch, with a tick for each link."""
        drawing, switches = self.drawing, list(switch_ways)
        if not switches or not gpus:
            return
        drawing.panels.append(Panel("backplane", rect, ("NVLink backplane", "Backplane")))
        gap = rect[2] / (len(switches) + 1)
        bar_x = {switch: rect[0] + (i + 1) * gap for i, switch in enumerate(switches)}

        def lead_in(way: list[Point], stop_x: float, links: list[int]) -> None:
            edge = float(np.clip(way[-1][0], rect[0], rect[0] + rect[2])), way[-1][1]
            if links:
                lane_y = way[0][1] + 6 if len(way) > 2 else edge[1]  # from afar, a tray's lanes are one
                drawing.bundle([[*way[: len(way) - 2], (way[0][0], lane_y), (edge[0], lane_y)]], links, COARSE)
                drawing.bundle([[*way[:-1], (stop_x, edge[1])]], links, FINE)

        for gpu in gpus:
            way = self.ways[gpu]
            lead_in(way, bar_x[switches[-1 if way[-1][0] <= rect[0] else 0]], self.links([gpu], switches))
        for switch, way in switch_ways.items():
            x, links = bar_x[switch], self.links(gpus, [switch])
            lead_in(way, x, links)
            if links:
                drawing.bundle([[(x, rect[1] + 4), (x, rect[1] + rect[3] - 4)]], links, FINE)
            for gpu in (gpu for gpu in gpus if (gpu, switch) in self.nvlinks):
                link, y = self.nvlinks[gpu, switch], self.ways[gpu][-1][1]
                drawing.bundle([[(x - gap * 0.45, y), (x, y + 1.4)]], [link], FINE)
                drawing.routes[link] = [*self.ways[gpu], (x, y), (x, way[-1][1]), *way[::-1]]


def _heading(x: float, y: float, width: float, *labels: str) -> Panel:
    return Panel("heading", (x, y, width, _HEADING_HEIGHT - 4), labels)


def draw_rack_wiring(drawing: Drawing) -> None:
    """The switch trays between two columns of compute trays."""
    unit, trays = drawing.unit, _Trays(drawing)
    rows, first_y = math.ceil(unit.hosts / 2), _HEADING_HEIGHT + 12
    lead, switch_width = 26, 190
    centre_width = 2 * (_BACKPLANE_WIDTH + 2 * lead) + switch_width
    drawing.width = 2 * (trays.rails_width + trays.width) + centre_width
    height = rows * trays.pitch - 4
    for hosts, x in (
        (range(rows), trays.rails_width),
        (range(rows, unit.hosts), drawing.width - trays.rails_width - trays.width),
    ):
        for row, host in enumerate(hosts):
            trays.place(host, x, first_y + row * trays.pitch, faces_right=hosts.start == 0)
        numbers = f"{hosts[0]}-{hosts[-1]}"
        drawing.panels.append(_heading(x, 12, trays.width, f"Compute trays {numbers}", f"Trays {numbers}"))
    trays.finish()
    by_tray, left = switches_by_tray(unit), (drawing.width - switch_width) / 2
    for index, switches in enumerate(by_tray):
        pitch = (height + 4) / len(by_tray)
        frame: Rect = (left, first_y + index * pitch, switch_width, pitch - 4)
        drawing.panels.append(Panel("tray", frame))
        slot = (frame[3] - 6) / len(switches)
        for i, switch in enumerate(switches):
            drawing.rects[switch] = left + 7, frame[1] + 3 + (i + 0.08) * slot, switch_width - 14, 0.84 * slot
    if by_tray:
        drawing.panels.append(_heading(left - 60, 12, switch_width + 120, f"{len(by_tray)} switch trays"))
    sides = (
        (range(rows * trays.per_tray), 0, left - lead - _BACKPLANE_WIDTH),
        (range(rows * trays.per_tray, unit.gpus), 1, left + switch_width + lead),
    )
    for gpus, along, x in sides:
        ports = {s: (bottom(drawing.rects[s], along)[0], middle(drawing.rects[s])[1]) for s in unit.parts("nvswitch")}
        trays.join(
            gpus, (x, first_y, _BACKPLANE_WIDTH, height), {switch: [port, port] for switch, port in ports.items()}
        )
    for link in trays.nvlinks.values():
        drawing.keep_room(link, drawing.width / 2, first_y + height + 26)
    drawing.height = first_y + height + 62
    inside = trays.rails_width - 8, 8
    drawing.panels.insert(0, Panel("domain", (*inside, drawing.width - 2 * inside[0], drawing.height - 20)))
    drawing.add_caption(50)
    drawing.far_gpus = drawing.rects[: unit.gpus] + (-3, -trays.gpus_y, 6, trays.pitch - _GPU_HEIGHT)
    drawing.far_band = (drawing.width / 2 - 170, first_y, 340, height)


def draw_rack_elevation(drawing: Drawing) -> None:
    """The rack from the front, with its backplane beside it."""
    unit, trays = drawing.unit, _Trays(drawing)
    by_tray, left, upper = switches_by_tray(unit), trays.rails_width, round(unit.hosts * _UPPER_TRAYS_SHARE)
    backplane_x = left + trays.width + 20
    drawing.width = backplane_x + _BACKPLANE_WIDTH + 22
    first_y = 40 + 40 + _SHELF_HEIGHT + 12
    switches_y, switches_height = first_y + upper * trays.pitch, len(by_tray) * _SWITCH_TRAY_PITCH
    last_y = first_y + unit.hosts * trays.pitch + switches_height
    drawing.height = last_y + _SHELF_HEIGHT + 22
    drawing.panels += [
        Panel("domain", (left - 8, first_y - 5, drawing.width - left - 2, last_y - first_y + 6)),
        Panel("shelf", (left, 40, trays.width, 36), ("Management switches",)),
        Panel("shelf", (left, 80, trays.width, _SHELF_HEIGHT), ("Power shelves",)),
        Panel("shelf", (left, last_y + 8, trays.width, _SHELF_HEIGHT), ("Power shelves",)),
    ]
    for host in range(unit.hosts):
        y = first_y + host * trays.pitch + (switches_height if host >= upper else 0)
        trays.place(host, left, y, faces_right=True)
    trays.finish(spreads_exits=True)
    ways: dict[int, list[Point]] = {}
    for index, switches in enumerate(by_tray):
        frame: Rect = (left, switches_y + index * _SWITCH_TRAY_PITCH, trays.width, _SWITCH_TRAY_PITCH - 4)
        drawing.panels.append(Panel("tray", frame))
        pitch = (trays.width - _HANDLE) / len(switches)
        for i, switch in enumerate(switches):
            drawing.rects[switch] = left + _HANDLE + i * pitch, frame[1] + 3, pitch - 10, 31
            x, y = bottom(drawing.rects[switch])
            lane_y = y + (len(switches) - i) * 7 / len(switches)
            ways[switch] = [(x, y), (x, lane_y), (left + trays.width, lane_y)]
    trays.join(range(unit.gpus), (backplane_x, first_y, _BACKPLANE_WIDTH, last_y - first_y - 4), ways)
    drawing.add_caption(64)
    # From afar the trays fill the rack, above and below a band for the switch trays.
    row, column = np.divmod(np.arange(unit.gpus), trays.per_tray)
    band_height = 0.2 * drawing.height if by_tray else 0
    size = drawing.width / trays.per_tray, (drawing.height - band_height) / unit.hosts
    corners = column * size[0], row * size[1] + band_height * (row >= upper)
    drawing.far_gpus = np.column_stack([*corners, np.tile(size, (unit.gpus, 1))])
    drawing.far_band = bounds([(0, upper * size[1] + 8, drawing.width, max(band_height - 24, 0))])
