"""A shell script's syntax tree, also where the script is a template or a fragment that bash would refuse."""

import re
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Node

_MAX_REPARSED_CHARACTERS = 400_000
_UNSET = "${__unknown}"
_PLACEHOLDER = re.compile(r"(?<![<\w])<[A-Za-z](?:[^<>\n]{0,200}[^\s<>])?>")  # DATA=<Specify path>
_PLAIN_WORD = re.compile(r"(?:[\w./:,=+@%-]|\$\w|\$\{\w+\})*+;*|\\|[{}]|\[\[?|\]\]?;?")


class Syntax(NamedTuple):
    root: "Node"
    faulty_lines: list[int]  # from 0


def text_of(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def parse_shell(text: str) -> Syntax:
    """The parser recovers from an error by swallowing later lines, so the faulty words are made unknown instead."""
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    parser = Parser(Language(tree_sitter_bash.language()))
    lines, faulty_lines = _PLACEHOLDER.sub(_UNSET, text).split("\n"), []
    tries_left = _MAX_REPARSED_CHARACTERS // (len(text) + 1)

    def parsed(lines: list[str]) -> tuple["Node", range]:
        """With the lines of its first error."""
        source = "\n".join([*lines, ""]).encode()
        root = parser.parse(source).root_node
        if not root.has_error:
            return root, range(0)
        first, last = (min(source.count(b"\n", 0, end), len(lines) - 1) for end in _first_error(root).byte_range)
        return root, range(first, last + 1)

    root, suspects = parsed(lines)
    while suspects:
        for line in islice((line for line in suspects if _defused(lines[line]) != lines[line]), tries_left):
            tries_left -= 1
            repaired = [*lines[:line], _defused(lines[line]), *lines[line + 1 :]]
            new_root, new_suspects = parsed(repaired)
            if not new_suspects or new_suspects.start > line:
                lines, root, suspects = repaired, new_root, new_suspects
                faulty_lines.append(line)
                break
        else:
            return Syntax(root, [*faulty_lines, suspects.start])
    return Syntax(root, faulty_lines)


def _first_error(node: "Node") -> "Node":
    while inner := next((child for child in node.children if child.has_error), None):
        node = inner
    return node


def _defused(line: str) -> str:
    def defused_word(match: re.Match[str]) -> str:
        if _PLAIN_WORD.fullmatch(match[0]) or match[0].startswith("#"):
            return match[0]
        name = re.match(r"[\w-]+\+?=", match[0])
        return (name[0] if name else "") + _UNSET

    return re.sub(r"#.*|\S+", defused_word, line)
