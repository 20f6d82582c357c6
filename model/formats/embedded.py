"""The scenario that an exported SVG or PNG carries."""

import base64
import binascii
import io
import re

from ..core.errors import ShardscopeError
from ..core.text import MAX_FILE_BYTES

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_CHECKSUM_BYTES = 4
_PNG_KEYWORD = "shardscope"
_SVG_OPENING = '<metadata id="shardscope-scenario">'
_DAMAGED = "The scenario inside this image is damaged."


def png_with_scenario(png: bytes, text: str) -> bytes:
    """Pillow writes the chunks one by one, so the pixels are never decoded and compressed again."""
    from PIL import PngImagePlugin

    info, source, output = PngImagePlugin.PngInfo(), io.BytesIO(png), io.BytesIO()
    info.add_itxt(_PNG_KEYWORD, text, zip=True)
    source.seek(len(PNG_SIGNATURE))
    _, start, size = PngImagePlugin.ChunkStream(source).read()  # the header, which must stay first
    end = start + size + _CHECKSUM_BYTES
    PngImagePlugin.putchunk(output, *info.chunks[0][:2])
    return png[:end] + output.getvalue() + png[end:]


def svg_with_scenario(svg: bytes, text: str) -> bytes:
    """In Base64, which no SVG editor reflows or re-encodes."""
    metadata = f"\n{_SVG_OPENING}{base64.b64encode(text.encode()).decode()}</metadata>"
    return svg.replace(b"</desc>", b"</desc>" + metadata.encode(), 1)


def _none_inside(kind: str) -> ShardscopeError:
    return ShardscopeError(
        f"This {kind} carries no scenario: it was exported without one, or an editor has removed it."
    )


def scenario_in_png(png: bytes) -> str:
    from PIL import PngImagePlugin

    PngImagePlugin.MAX_TEXT_CHUNK = MAX_FILE_BYTES  # its own limit is less than a large placement takes
    try:
        image = PngImagePlugin.PngImageFile(io.BytesIO(png))
        text = image.info.get(_PNG_KEYWORD)
        if text is None and _PNG_KEYWORD.encode() + b"\0" in png:
            text = image.text[_PNG_KEYWORD]  # an editor has moved it behind the pixels
    except (OSError, SyntaxError, ValueError, KeyError) as error:
        raise ShardscopeError(_DAMAGED) from error
    if text is None:
        raise _none_inside("PNG")
    return str(text)


def scenario_in_svg(svg: str) -> str:
    match = re.search(r'<(?:svg:)?metadata\s[^>]{0,200}id="shardscope-scenario"[^>]{0,200}>([^<]*)<', svg)
    if match is None:
        raise _none_inside("SVG")
    try:
        return base64.b64decode(match[1]).decode()
    except (binascii.Error, ValueError) as error:
        raise ShardscopeError(_DAMAGED) from error
