"""XML as a small tree with line numbers. Entities are refused, never expanded."""

from collections.abc import Iterator
from typing import NamedTuple
from xml.parsers import expat

from ...core.errors import ShardscopeError

_MAX_DEPTH = 32
_MAX_ELEMENTS = 100_000


class Node(NamedTuple):
    tag: str
    attributes: dict[str, str]
    line: int
    children: list["Node"]

    def find(self, tag: str) -> Iterator["Node"]:
        """Among all that it contains."""
        for child in self.children:
            if child.tag == tag:
                yield child
            yield from child.find(tag)

    def number(self, name: str, default: int = 0) -> int:
        text = self.attributes.get(name, "").strip()
        if text and not (len(text) < 12 and text.isascii() and text.removeprefix("-").isdigit()):
            raise ShardscopeError(f"Line {self.line}: {name} must be a whole number, not {text[:40]!r}.")
        return int(text) if text else default


def parse_xml(text: str) -> Node:
    parser, stack, count = expat.ParserCreate(), [Node("", {}, 0, [])], 0

    def refuse_entity(*_: object) -> None:
        raise ShardscopeError(
            f"Line {parser.CurrentLineNumber}: the file declares an XML entity, and those are not expanded."
        )

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal count
        count += 1
        if len(stack) > _MAX_DEPTH or count > _MAX_ELEMENTS:
            raise ShardscopeError(
                f"Line {parser.CurrentLineNumber}: "
                f"the XML is beyond the limits of {_MAX_DEPTH} levels and {_MAX_ELEMENTS:,} elements."
            )
        stack[-1].children.append(node := Node(tag, attributes, parser.CurrentLineNumber, []))
        stack.append(node)

    parser.EntityDeclHandler = refuse_entity
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: stack.pop()
    try:
        parser.Parse(text.lstrip() if text.lstrip().startswith("<?xml") else text, True)
    except expat.ExpatError as error:
        raise ShardscopeError(
            f"Line {error.lineno}: this is not well-formed XML ({expat.ErrorString(error.code)})."
        ) from error
    return stack[0].children[0]
