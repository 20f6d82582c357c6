"""A picture as an SVG that is easy to edit: named layers, a group for each part, and real text."""

from collections.abc import Iterator
from xml.sax.saxutils import escape, quoteattr

from PySide6.QtGui import QColor, QFontMetricsF

from ....model.formats.tables import plain_line
from ..lettering import font_of, text_height
from ..recording import Shape
from ..typeface import SIZE_ADJUST
from .picture import NO_PART, PartFinder, Picture, chains_of, layers_of, unique_ids
from .web_font import CSS_FAMILIES, font_faces

_MAX_ELEMENTS = 2000  # a larger batch is one path
_ANCHORS = {0.0: "", 0.5: ' text-anchor="middle"', 1.0: ' text-anchor="end"'}


def number(value: float) -> str:
    return f"{round(value, 2):z.6g}"


def _paint(name: str, colour: QColor | None) -> str:
    if colour is None:
        return ' fill="none"' if name == "fill" else ""
    opacity = f' {name}-opacity="{colour.alphaF():.2f}"' if colour.alpha() < 255 else ""
    return f' {name}="{colour.name()}"{opacity}'


def _style(shape: Shape) -> str:
    style = _paint("fill", shape.fill) + _paint("stroke", shape.outline)
    if shape.outline is not None:
        style += f' stroke-width="{number(shape.width_px)}"'
        if shape.dashed:
            style += f' stroke-dasharray="{number(4 * shape.width_px)} {number(3 * shape.width_px)}"'
    return style


def _text(shape: Shape) -> str:
    """It hangs from the side that it is aligned on, so that it stays there in another font."""
    assert shape.words
    (text, size_px, align, bold, is_upright), (x, y, width, height) = shape.words, shape.rows[0].tolist()
    drop = QFontMetricsF(font_of(size_px, bold)).ascent() - text_height(size_px, bold) / 2
    place = f'x="{number(x + align * width)}" y="{number(y + height / 2 + drop)}"'
    if not is_upright:
        place = f'transform="translate({number(x + width / 2 + drop)} {number(y + (1 - align) * height)}) rotate(-90)"'
    font = f' font-size="{number(font_of(size_px).pixelSize() / SIZE_ADJUST)}"{_ANCHORS[align]}'
    if bold:
        font += ' font-weight="bold"'
    spaces = "" if " ".join(text.split()) == text else ' xml:space="preserve"'
    return f"<text {place}{font}{_paint('fill', shape.fill)}{spaces}>{escape(text)}</text>"


def _rect_path(rect: list[float]) -> str:
    x, y, width, height = map(number, rect)
    return f"M{x} {y}h{width}v{height}h{number(-rect[2])}z"


def _elements(shape: Shape) -> Iterator[str]:
    if shape.words:
        yield _text(shape)
        return
    style, rows = _style(shape), shape.rows.tolist()
    if shape.kind == "discs":
        tags = [f'circle cx="{number(x + w / 2)}" cy="{number(y + w / 2)}" r="{number(w / 2)}"' for x, y, w, _ in rows]
    elif shape.kind == "boxes" and len(rows) <= _MAX_ELEMENTS:
        corner = f' rx="{number(shape.radius_px)}"' if shape.radius_px else ""
        tags = ['rect x="{}" y="{}" width="{}" height="{}"'.format(*map(number, row)) + corner for row in rows]
    elif shape.kind == "boxes":
        tags = [f'path d="{"".join(map(_rect_path, rows))}"']
    else:
        paths = ["M" + " ".join(map(number, chain.ravel().tolist())) for chain in chains_of(shape)]
        paths = paths if shape.layer == "Links" and len(paths) <= _MAX_ELEMENTS else ["".join(paths)]
        closing = "z" if shape.kind == "polygon" else ""
        tags = [f'path d="{path}{closing}"' for path in paths]
    if len(tags) == 1:
        yield f"<{tags[0]}{style}/>"
    else:
        yield from (f"<g{style}>", *(f"<{tag}/>" for tag in tags), "</g>")


def svg_bytes(picture: Picture) -> bytes:
    ids = unique_ids([part.name for part in picture.parts])
    text = "".join(shape.words.text for shape in picture.shapes if shape.words)
    lines = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        '<svg xmlns="http://www.w3.org/2000/svg" xmlns:inkscape="http://www.inkscape.org/namespaces/inkscape"'
        f' width="{number(picture.width_mm)}mm" height="{number(picture.height_mm)}mm"'
        f' viewBox="0 0 {picture.width_px} {picture.height_px}" font-family="{CSS_FAMILIES}" stroke-linejoin="round">',
        f"<title>{escape(plain_line(picture.title))}</title>",
        "<desc>Drawn by Shardscope</desc>",
        f"<style>{font_faces(text)}</style>",
    ]
    if picture.background is not None:
        size = f'width="{picture.width_px}" height="{picture.height_px}"'
        lines.append(f'<rect id="background" {size}{_paint("fill", picture.background)}/>')
    for name, groups in layers_of(picture, PartFinder(picture)):
        lines.append(f'<g id="{name}" inkscape:groupmode="layer" inkscape:label="{name}">')
        for part, shapes in groups:
            elements = [element for shape in shapes for element in _elements(shape)]
            if part != NO_PART:
                label = quoteattr(plain_line(picture.parts[part].name))
                elements = [f'<g id="{ids[part]}" inkscape:label={label}>', *elements, "</g>"]
            lines += elements
        lines.append("</g>")
    return "\n".join([*lines, "</svg>\n"]).encode()
