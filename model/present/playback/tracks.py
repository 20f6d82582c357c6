"""The line on the diagram that a message follows, taken from the model's own route."""

from functools import cache

import numpy as np

from ...core.arrays import Floats, Ints
from ...network.algorithms import Operation
from ...network.flows import side_of
from ...network.pairs import route_elements
from ...network.parts import Element
from ...network.relays import Relays
from ...network.rings import ring_relays
from ..diagram.diagram import Diagram
from ..diagram.wires import middle


class Tracks:
    def __init__(self, diagram: Diagram, devices: Ints, operation: Operation) -> None:
        """For messages among `devices`, which alone may relay them."""
        self._diagram = diagram
        self._devices = devices
        self._operation: Operation = operation
        self._relays = Relays(diagram.cluster, devices)
        self.between = cache(self._between)

    def _points_of(self, element: Element) -> Floats:
        if element.kind != "link":
            return np.array([middle(self._diagram.element_rect(element))])
        hall, kind = self._diagram.hall, self._diagram.cluster.wiring.kind_of_unit[element.owner]
        return np.array(hall.drawings[kind].routes[element.index]) + hall.unit_rects[element.owner, :2]

    def _route(self, source: int, target: int, stripe: int) -> list[Element]:
        cluster, through = self._diagram.cluster, ()
        if self._operation != "send_recv":
            in_unit = self._devices[cluster.unit_of[self._devices] == cluster.unit_of[source]]
            side = side_of(cluster, in_unit, self._relays)
            through = side.endpoints if self._operation == "all_to_all" else ring_relays(side.paths, side.endpoints)
        return route_elements(cluster, source, target, stripe, self._relays, through)

    def _between(self, source: int, target: int, stripe: int = 0) -> Floats:
        """`stripe` chooses among the switches that share the traffic."""
        line = np.array([middle(self._diagram.device_rects[source])])
        for element in self._route(source, target, stripe):
            points = self._points_of(element)
            starts_nearer = np.hypot(*(points[0] - line[-1])) <= np.hypot(*(points[-1] - line[-1]))
            line = np.vstack([line, points if starts_nearer else points[::-1]])
        return np.vstack([line, middle(self._diagram.device_rects[target])])

    def to_switch(self, device: int, peer: int, stripe: int) -> Floats:
        """The first half of the way to a peer on the same switches."""
        link = self._route(device, peer, stripe)[0]
        return self.between(device, peer, stripe)[: 1 + len(self._points_of(link))]


def point_along(line: Floats, share: float) -> tuple[float, float]:
    reached = np.append(0, np.hypot(*np.diff(line, axis=0).T).cumsum())
    distance = share * reached[-1]
    return float(np.interp(distance, reached, line[:, 0])), float(np.interp(distance, reached, line[:, 1]))
