"""A picture as a draw.io diagram: a cell for each part, and links that are connectors between those cells."""

import zlib
from base64 import b64encode
from typing import Any, NamedTuple
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np
from PySide6.QtGui import QColor

from ....model import ShardscopeError
from ....model.core.arrays import Floats
from ....model.formats.tables import plain_line
from ..geometry import centres_of
from ..recording import Shape, extent_of
from .connectors import LOOSE, Connector, connectors_of, place_of
from .picture import NO_PART, Group, PartFinder, Picture, chains_of, layers_of, unique_ids
from .svg import number

MAX_CELLS = 30_000
_CONNECTED_LAYERS = ("Links", "Notes")
_FAMILY = "Helvetica"  # draw.io's own, since a file cannot carry a font
_ALIGNMENTS = {0.0: "left", 0.5: "center", 1.0: "right"}

Style = dict[str, Any]


def _paint(name: str, colour: QColor | None) -> Style:
    if colour is None:
        return {f"{name}Color": "none"}
    opacity = {f"{name}Opacity": round(100 * colour.alphaF())} if colour.alpha() < 255 else {}
    return {f"{name}Color": colour.name()} | opacity


def _stroke(shape: Shape) -> Style:
    dashes = {"dashed": 1, "dashPattern": "4 3"} if shape.dashed else {}
    return _paint("stroke", shape.outline) | {"strokeWidth": number(shape.width_px)} | dashes


def _box_style(shape: Shape) -> Style:
    style = _paint("fill", shape.fill) | _stroke(shape)
    if shape.kind == "discs":
        return style | {"shape": "ellipse"}
    corners = {"rounded": 1, "absoluteArcSize": 1, "arcSize": number(2 * shape.radius_px)}
    return style | (corners if shape.radius_px else {"rounded": 0})


def _text_style(shape: Shape) -> Style:
    assert shape.words and shape.fill
    _, size_px, align, bold, is_upright = shape.words
    font = {"fontFamily": _FAMILY, "fontSize": size_px, "fontStyle": int(bold)}
    place = {"align": _ALIGNMENTS[align], "verticalAlign": "middle", "spacing": 0, "horizontal": int(is_upright)}
    return font | place | {"fontColor": shape.fill.name()}


def _unbroken(leader: Shape) -> Shape:
    """A callout's leader is drawn in pieces where it passes behind words, but is one connector."""
    return leader._replace(rows=np.hstack([leader.rows[:1, :2], leader.rows[-1:, 2:]]))


class _Box(NamedTuple):
    """What a connector may end on."""

    cell: str
    rect: Floats
    is_frame: bool


class _Diagram:
    def __init__(self, picture: Picture) -> None:
        self.picture = picture
        self.root = Element("root")
        SubElement(self.root, "mxCell", id="0")
        self._part_ids = unique_ids([part.name for part in picture.parts])
        self._boxes: list[_Box] = []
        self._junctions: dict[tuple[float, float], str] = {}

    def _cell(self, parent: str, style: Style, text: str = "", **keys: str) -> Element:
        """With html=0, draw.io shows a value as plain text, whatever tags it holds."""
        written = "".join(f"{key}={value};" for key, value in (style | {"html": 0}).items())
        keys = {"id": str(len(self.root))} | keys
        return SubElement(self.root, "mxCell", keys | {"value": text, "style": written, "parent": parent})

    def _vertex(self, parent: str, rect: Any, style: Style, text: str = "", **keys: str) -> str:
        cell = self._cell(parent, style, text, vertex="1", **keys)
        sides = dict(zip(("x", "y", "width", "height"), map(number, rect), strict=True))
        SubElement(cell, "mxGeometry", sides | {"as": "geometry"})
        return cell.attrib["id"]

    def _edge(self, parent: str, points: Floats, style: Style, **ends: str) -> None:
        cell = self._cell(parent, {"endArrow": "none", "rounded": 0} | style, edge="1", **ends)
        geometry = SubElement(cell, "mxGeometry", {"relative": "1", "as": "geometry"})
        for role, (x, y) in zip(("sourcePoint", "targetPoint"), points[[0, -1]].tolist(), strict=True):
            SubElement(geometry, "mxPoint", {"x": number(x), "y": number(y), "as": role})
        if len(points) > 2:
            bends = SubElement(geometry, "Array", {"as": "points"})
            for x, y in points[1:-1].tolist():
                SubElement(bends, "mxPoint", x=number(x), y=number(y))

    def _strokes(self, parent: str, shape: Shape) -> None:
        """Lines that join nothing, such as hatching, are one drawn shape and not connectors."""
        x, y, width, height = rect = (np.array(extent_of([shape])) + (0, 0, 0.01, 0.01)).tolist()
        stencil = Element("shape", w=number(width), h=number(height), aspect="variable", strokewidth="inherit")
        foreground = SubElement(stencil, "foreground")
        path = SubElement(foreground, "path")
        for chain in chains_of(shape):
            for i, point in enumerate((chain - (x, y)).tolist()):
                SubElement(path, "line" if i else "move", x=number(point[0]), y=number(point[1]))
        SubElement(foreground, "fill" if shape.kind == "polygon" else "stroke")
        packed = b64encode(zlib.compress(quote(tostring(stencil)).encode(), wbits=-zlib.MAX_WBITS)).decode()
        self._vertex(parent, rect, {"shape": f"stencil({packed})"} | _paint("fill", shape.fill) | _stroke(shape))

    def _shape(self, parent: str, shape: Shape, is_on_part: bool = False) -> None:
        fixed = {"connectable": 0} if is_on_part else {}
        if shape.words:
            style = {"fillColor": "none", "strokeColor": "none"} | _text_style(shape) | fixed
            self._vertex(parent, shape.rows[0], style, shape.words.text)
        elif shape.kind in ("boxes", "discs"):
            for rect in shape.rows:
                cell = self._vertex(parent, rect, _box_style(shape) | fixed)
                if not is_on_part and shape.kind == "boxes" and shape.layer in ("Backdrop", "Parts"):
                    self._boxes.append(_Box(cell, rect, shape.layer == "Backdrop"))
        else:
            self._strokes(parent, shape)

    def _part(self, layer: str, group: Group) -> None:
        """Words that are all alike, with nothing else on the part, are its own label."""
        box, *rest = group.shapes
        rect, style, text, cell = box.rows[0], _box_style(box), "", self._part_ids[group.part]
        if rest and all(shape.words and _text_style(shape) == _text_style(rest[0]) for shape in rest):
            x, y, width, height = extent_of(rest)
            if np.abs(centres_of(rect) - (x + width / 2, y + height / 2)).max() < 1.5:
                is_flush_left = rest[0].words is not None and rest[0].words.align == 0
                style |= _text_style(rest[0]) | (
                    {"spacingLeft": number(x - rect[0])} if is_flush_left else {"align": "center"}
                )
                text, rest = "\n".join(shape.words.text for shape in rest if shape.words), []
        self._vertex(layer, rect, style, text, id=cell)
        self._boxes.append(_Box(cell, rect, layer == "Backdrop"))
        for shape in [box.only(slice(1, None)), *rest]:
            self._shape(cell, shape.moved(-rect[0], -rect[1]), is_on_part=True)

    def _connector(self, layer: str, connector: Connector) -> None:
        style, ends = _stroke(connector.shape), {}
        for end, side, box, point in (
            ("source", "exit", connector.source, connector.points[0]),
            ("target", "entry", connector.target, connector.points[-1]),
        ):
            if box != LOOSE:
                ends[end], rect, _ = self._boxes[box]
                across, down = ((point - rect[:2]) / np.maximum(rect[2:], 0.01)).clip(0, 1).tolist()
                style |= {f"{side}X": f"{across:.4g}", f"{side}Y": f"{down:.4g}", f"{side}Perimeter": 0}
                continue
            if (place := place_of(point)) not in self._junctions:
                unseen = {"fillColor": "none", "strokeColor": "none", "perimeter": "centerPerimeter"}
                self._junctions[place] = self._vertex(layer, (*(point - 1), 2, 2), unseen)
            ends[end] = self._junctions[place]
        self._edge(layer, connector.points, style, **ends)

    def fill(self) -> None:
        lines: dict[str, list[Shape]] = {name: [] for name in _CONNECTED_LAYERS}
        for layer, groups in layers_of(self.picture, PartFinder(self.picture)):
            SubElement(self.root, "mxCell", {"id": layer, "value": layer, "parent": "0"})
            for group in groups:
                if group.part != NO_PART:
                    self._part(layer, group)
                elif layer in lines and group.shapes[0].kind in ("lines", "polyline"):
                    lines[layer] += map(_unbroken, group.shapes) if layer == "Notes" else group.shapes
                else:
                    self._shape(layer, group.shapes[0])
        rects = np.reshape([box.rect for box in self._boxes], (-1, 4))
        is_frame = np.array([box.is_frame for box in self._boxes])
        for layer, shapes in lines.items():
            for connector in connectors_of(shapes, rects, is_frame):
                self._connector(layer, connector)


def drawio_bytes(picture: Picture) -> bytes:
    if (cells := sum(len(shape.rects) for shape in picture.shapes)) > MAX_CELLS:
        raise ShardscopeError(
            f"A draw.io file can hold up to {MAX_CELLS:,} shapes, and this figure has {cells:,}. "
            "Use the schematic view, or a smaller area."
        )
    diagram = _Diagram(picture)
    diagram.fill()
    file = Element("mxfile", host="Shardscope")
    page = {"page": "1", "pageWidth": str(picture.width_px), "pageHeight": str(picture.height_px), "grid": "0"}
    page["background"] = "none" if picture.background is None else picture.background.name()
    sheet = SubElement(file, "diagram", id="figure", name=plain_line(picture.title))
    SubElement(sheet, "mxGraphModel", page).append(diagram.root)
    indent(file, " ")
    return tostring(file, encoding="utf-8", xml_declaration=True) + b"\n"
