"""The scenario that an exported SVG or PNG carries."""

import base64
import binascii
import re
import struct
import zlib

from ..errors import ShardscopeError
from .text import MOST_FILE_BYTES

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_HEADER_BYTES = len(PNG_SIGNATURE) + 25  # up to the end of the IHDR chunk, which must come first
_PNG_PREFIX = b"shardscope\0\x01\0\0\0"  # an iTXt chunk's keyword, compressed with zlib, in no particular language
_SVG_OPENING = '<metadata id="shardscope-scenario">'
_DAMAGED = "The scenario inside this image is damaged."


def png_with_scenario(png: bytes, text: str) -> bytes:
    body = b"iTXt" + _PNG_PREFIX + zlib.compress(text.encode())
    chunk = struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))
    return png[:_PNG_HEADER_BYTES] + chunk + png[_PNG_HEADER_BYTES:]


def svg_with_scenario(svg: bytes, text: str) -> bytes:
    """In Base64, which no SVG editor reflows or re-encodes."""
    return svg.replace(b"<defs>", _SVG_OPENING.encode() + base64.b64encode(text.encode()) + b"</metadata>\n<defs>", 1)


def _none_inside(kind: str) -> ShardscopeError:
    return ShardscopeError(
        f"This {kind} carries no scenario: it was exported without one, or an editor has removed it."
    )


def scenario_in_png(png: bytes) -> str:
    offset = len(PNG_SIGNATURE)
    while offset + 8 <= len(png):
        size, kind = struct.unpack_from(">I4s", png, offset)
        if kind == b"iTXt" and png.startswith(_PNG_PREFIX, offset + 8):
            unpacker = zlib.decompressobj()
            try:
                text = unpacker.decompress(
                    png[offset + 8 + len(_PNG_PREFIX) : offset + 8 + size], MOST_FILE_BYTES
                ).decode()
            except (zlib.error, UnicodeError) as error:
                raise ShardscopeError(_DAMAGED) from error
            if not unpacker.eof:
                raise ShardscopeError(_DAMAGED)
            return text
        offset += size + 12
    raise _none_inside("PNG")


def scenario_in_svg(svg: str) -> str:
    match = re.search(r'<(?:svg:)?metadata\s[^>]{0,200}id="shardscope-scenario"[^>]{0,200}>([^<]*)<', svg)
    if match is None:
        raise _none_inside("SVG")
    try:
        return base64.b64decode(match[1]).decode()
    except (binascii.Error, ValueError) as error:
        raise ShardscopeError(_DAMAGED) from error
