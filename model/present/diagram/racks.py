"""An NVL72 rack, as its elevation or as its wiring."""

import numpy as np

from ...network.unit import Unit
from .drawing import TITLE_HEIGHT, Drawing, Panel
from .wires import COARSE, FINE, Point, Rect, bottom, bounds, middle, top

_GPU_WIDTH, _GPU_HEIGHT, _GPU_PITCH = 124, 56, 130
_HANDLE, _TRAY_HEIGHT, _TRAY_PITCH = 30, 90, 95
_LANE, _RAIL_GAP = 1.7, 6
_SWITCH_TRAYS, _SWITCH_TRAY_PITCH = 9, 42
_UPPER_TRAYS_SHARE = 10 / 18
_SHELF_HEIGHT = 56


class _Trays:
    """Compute trays: a strip of NICs and CPUs over a row of GPUs, with lanes that keep links from under them."""

    def __init__(self, drawing: Drawing) -> None:
        self.drawing = drawing
        self.unit = unit = drawing.unit
        self.per_tray = unit.gpus // unit.hosts
        self.width = self.per_tray * _GPU_PITCH + _HANDLE + 4
        self.rails_width = (unit.rails + 2) * _RAIL_GAP
        self.port: dict[int, Point] = {}  # where each GPU's NVLinks leave its tray
        self.nvlinks = {(min(a, b), max(a, b)): link for link, a, b in drawing.links("nvlink")}
        self._lowest_cable: dict[tuple[int, float], tuple[float, list[int]]] = {}

    def gpus(self, host: int) -> range:
        return range(host * self.per_tray, (host + 1) * self.per_tray)

    def links(self, gpus: range | list[int], switches: range | list[int]) -> list[int]:
        return [
            self.nvlinks[pair]
            for pair in ((gpu, switch) for gpu in gpus for switch in switches)
            if pair in self.nvlinks
        ]

    def place(self, host: int, x: float, y: float, faces_right: bool) -> None:
        drawing, unit, rects = self.drawing, self.unit, self.drawing.rects
        first_x = x + (_HANDLE if faces_right else 10)
        handle = (x if faces_right else x + self.width - _HANDLE, y, _HANDLE, _TRAY_HEIGHT)
        drawing.panels.append(Panel("tray", (x, y, self.width, _TRAY_HEIGHT), str(host), self.gpus(host), handle))
        for i, gpu in enumerate(self.gpus(host)):
            rects[gpu] = first_x + i * _GPU_PITCH, y + 24, _GPU_WIDTH, _GPU_HEIGHT
            depth = self.per_tray - i if faces_right else i + 1
            start = bottom(rects[gpu], 0.9 if faces_right else 0.1)
            self.port[gpu] = x + self.width * faces_right, start[1] + depth * 8 / self.per_tray
            if links := self.links([gpu], unit.parts("nvswitch")):
                drawing.bundle([[start, (start[0], self.port[gpu][1]), self.port[gpu]]], links)
        span = self.per_tray * _GPU_PITCH
        for kind, width in (("cpu", 60), ("nic", 40)):
            parts = [part for part in unit.parts(kind) if unit.host_of(part) == host]
            width = min(width, span / max(len(parts), 1) / 2.6)
            for i, part in enumerate(parts):
                rects[part] = first_x - 3 + span * (i + 0.5) / len(parts) - width / 2, y + 9, width, 11
        for link, nic, _ in drawing.links("network"):
            if unit.host_of(nic) == host:
                self._cable(link, nic, x if faces_right else x + self.width, -1 if faces_right else 1)

    def _cable(self, link: int, nic: int, edge_x: float, outward: int) -> None:
        rail, (x, y) = self.unit.rail_of(nic), top(self.drawing.rects[nic])
        rank = rail if outward < 0 else self.unit.rails - 1 - rail
        lane_y, rail_x = (
            y - _LANE * (1 + rank * 3 / max(self.unit.rails - 1, 1)),
            edge_x + outward * _RAIL_GAP * (rank + 1),
        )
        self.drawing.bundle([[(x, y), (x, lane_y), (rail_x, lane_y)]], [link], FINE)
        lowest, links = self._lowest_cable.get((rail, rail_x), (0.0, []))
        self._lowest_cable[rail, rail_x] = max(lowest, lane_y), [*links, link]

    def finish(self) -> None:
        drawing, rects = self.drawing, self.drawing.rects
        for (rail, x), (lowest, links) in self._lowest_cable.items():
            drawing.bundle([[(x, lowest), (x, 0.0)]], links)
            drawing.exits.append((rail, x))
        for link, first, second in drawing.links("host"):
            left, right = sorted((rects[first], rects[second]), key=lambda rect: middle(rect)[0])
            if min(first, second) < self.unit.gpus:
                gpu, cpu = rects[min(first, second)], rects[max(first, second)]
                x = middle(cpu)[0] + np.sign(middle(gpu)[0] - middle(cpu)[0]) * cpu[2] * 0.3
                points = [(x, bottom(cpu)[1]), (float(np.clip(x, gpu[0] + 4, gpu[0] + gpu[2] - 4)), gpu[1])]
            elif self.unit.part_kinds[first] == self.unit.part_kinds[second]:
                (x0, y), (x1, _) = bottom(left, 0.95), bottom(right, 0.05)
                points = [(x0, y), (x0, y + 2), (x1, y + 2), (x1, y)]
            else:
                points = [(left[0] + left[2], middle(left)[1]), (right[0], middle(right)[1])]
            drawing.bundle([points], [link], FINE)


def _switch_trays(unit: Unit) -> list[list[int]]:
    switches = np.array(unit.parts("nvswitch"))
    return (
        [tray.tolist() for tray in np.array_split(switches, min(_SWITCH_TRAYS, len(switches)))] if len(switches) else []
    )


def draw_rack_wiring(unit: Unit) -> Drawing:
    """The switches between two columns of trays, with every NVLink drawn."""
    drawing = Drawing(unit)
    drawing.fine_scale = 0.42
    trays, rows, centre_width = _Trays(drawing), -(-unit.hosts // 2), 600
    drawing.width = 2 * (trays.rails_width + trays.width) + centre_width
    drawing.height = TITLE_HEIGHT + rows * _TRAY_PITCH + 14
    for host in range(unit.hosts):
        x = trays.rails_width + (trays.width + centre_width) * (host >= rows)
        trays.place(host, x, TITLE_HEIGHT + 6 + host % rows * _TRAY_PITCH, faces_right=host < rows)
    trays.finish()
    switch_trays = _switch_trays(unit)
    for index, switches in enumerate(switch_trays):
        pitch = rows * _TRAY_PITCH / len(switch_trays)
        frame: Rect = (drawing.width / 2 - 70, TITLE_HEIGHT + 10 + index * pitch, 140, pitch - 13)
        drawing.panels.append(Panel("tray", frame))
        for i, switch in enumerate(switches):
            drawing.rects[switch] = (
                frame[0],
                frame[1] + i * frame[3] / len(switches) + 2,
                frame[2],
                frame[3] / len(switches) - 4,
            )
        for host in range(unit.hosts):
            x, y = frame[0] + frame[2] * (host >= rows), middle(frame)[1]
            drawing.bundle(
                [[trays.port[trays.gpus(host)[trays.per_tray // 2]], (x, y)]],
                trays.links(trays.gpus(host), switches),
                COARSE,
            )
    for (gpu, switch), link in trays.nvlinks.items():
        x, y, width, height = drawing.rects[switch]
        along = (gpu % (rows * trays.per_tray) + 0.5) / (rows * trays.per_tray)
        drawing.bundle([[trays.port[gpu], (x + width * (unit.host_of(gpu) >= rows), y + height * along)]], [link], FINE)
    inside = trays.rails_width - 2, TITLE_HEIGHT + 2
    drawing.panels.insert(0, Panel("domain", (*inside, drawing.width - 2 * inside[0], drawing.height - inside[1] - 8)))
    drawing.far_gpus = drawing.rects[: unit.gpus] + (-3, -24, 6, _TRAY_PITCH - _GPU_HEIGHT)
    drawing.far_band = (drawing.width / 2 - 150, TITLE_HEIGHT, 300, rows * _TRAY_PITCH)
    return drawing


def draw_rack_elevation(unit: Unit) -> Drawing:
    """The rack from the front. Its backplane is a crossbar: each GPU's line has a tick for its link to each switch."""
    drawing = Drawing(unit)
    drawing.fine_scale = 0.7
    trays, switch_trays, switches = _Trays(drawing), _switch_trays(unit), unit.parts("nvswitch")
    left, upper = trays.rails_width, round(unit.hosts * _UPPER_TRAYS_SHARE)
    crossbar_x, bar_gap = left + trays.width + 10, 126 / max(len(switches), 1)
    drawing.width = crossbar_x + 138
    first_y = TITLE_HEIGHT + 34 + _SHELF_HEIGHT + 10
    switches_y, switches_height = first_y + upper * _TRAY_PITCH, len(switch_trays) * _SWITCH_TRAY_PITCH
    last_y = first_y + unit.hosts * _TRAY_PITCH + switches_height
    drawing.height = last_y + _SHELF_HEIGHT + 18
    drawing.panels += [
        Panel("domain", (left - 2, first_y - 4, drawing.width - left - 4, last_y - first_y + 3)),
        Panel("shelf", (left, TITLE_HEIGHT + 4, trays.width, 26), "Management switches"),
        Panel("shelf", (left, TITLE_HEIGHT + 34, trays.width, _SHELF_HEIGHT), "Power shelves"),
        Panel("shelf", (left, last_y + 5, trays.width, _SHELF_HEIGHT), "Power shelves"),
    ]
    for host in range(unit.hosts):
        trays.place(host, left, first_y + host * _TRAY_PITCH + switches_height * (host >= upper), faces_right=True)
    trays.finish()
    bar_x = {switch: crossbar_x + i * bar_gap for i, switch in enumerate(switches)}
    ends_y = trays.port[0][1], max(trays.port[unit.gpus - 1][1], switches_y + switches_height)
    for index, chips in enumerate(switch_trays):
        frame: Rect = (left, switches_y + index * _SWITCH_TRAY_PITCH, trays.width, _SWITCH_TRAY_PITCH - 5)
        drawing.panels.append(Panel("tray", frame))
        pitch = (trays.width - _HANDLE) / len(chips)
        for i, switch in enumerate(chips):
            drawing.rects[switch] = left + _HANDLE + i * pitch, frame[1] + 3, pitch - 10, 24
            x, y = bottom(drawing.rects[switch], 0.9)
            lane_y = y + (len(chips) - i) * 8 / len(chips)
            lines = [
                [(x, y), (x, lane_y), (bar_x[switch], lane_y)],
                [(bar_x[switch], ends_y[0]), (bar_x[switch], ends_y[1])],
            ]
            drawing.bundle(lines, trays.links(range(unit.gpus), [switch]))
    for gpu in range(unit.gpus if switches else 0):
        drawing.bundle([[trays.port[gpu], (bar_x[switches[-1]], trays.port[gpu][1])]], trays.links([gpu], switches))
    for (gpu, switch), link in trays.nvlinks.items():
        x, y = bar_x[switch], trays.port[gpu][1]
        drawing.bundle([[(x - bar_gap * 0.45, y), (x, y + 1.6)]], [link], FINE)
    drawing.far_gpus = drawing.rects[: unit.gpus].copy()
    drawing.far_gpus[:, 0] = np.arange(unit.gpus) % trays.per_tray * drawing.width / trays.per_tray
    drawing.far_gpus[:, 1:] += (-24, drawing.width / trays.per_tray - _GPU_WIDTH, _TRAY_PITCH - _GPU_HEIGHT)
    drawing.far_band = bounds([(0, switches_y + 60, drawing.width, switches_height - 120)])
    return drawing
