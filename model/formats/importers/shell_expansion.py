"""A shell script's variables, and what its words expand to."""

import re
from typing import TYPE_CHECKING

from ...core.errors import ShardscopeError
from ...core.expressions import WHOLE, Lookup, value_of
from .shell_syntax import text_of
from .shell_words import SPACE, UNKNOWN, Doubt, Pieces, Value, doubted, joined, spaced

if TYPE_CHECKING:
    from tree_sitter import Node

_MAX_EXPANDED_CHARACTERS = 8_000_000
_CHARACTERS_PER_PIECE = 16  # the cost of keeping one, so that empty values cannot multiply freely
_MAX_NUMBER = 2**63
_EXPANSIONS = ("simple_expansion", "expansion", "arithmetic_expansion", "command_substitution")


class LimitExceeded(Exception):
    pass


def _literal(text: str) -> Value:
    return Value(re.sub(r"\\(.)", lambda escape: escape[1].strip("\n"), text, flags=re.DOTALL))


class Variables:
    def __init__(self, environment: dict[str, str]) -> None:
        self.values: dict[str, Pieces] = {name: [Value(text)] for name, text in environment.items()}
        self._room = _MAX_EXPANDED_CHARACTERS

    def spend(self, characters: int) -> None:
        self._room -= characters
        if self._room < 0:
            raise LimitExceeded(f"variables and functions expand to more than {_MAX_EXPANDED_CHARACTERS:,} characters")

    def get(self, name: str) -> Pieces:
        pieces = self.values.get(name, [UNKNOWN])
        self.spend(sum(len(piece.text) + _CHARACTERS_PER_PIECE for piece in pieces))
        return pieces

    def expand(self, node: "Node") -> Pieces:
        match node.type:
            case "simple_expansion":
                return self.get(text_of(node.children[-1]))
            case "expansion":
                return self._parameter(node)
            case "arithmetic_expansion":
                return [self.arithmetic(self.between_brackets(node))]
            case "command_substitution":
                return [self._printed(node)]
            case "string":
                return self.between_brackets(node)
            case "raw_string" | "ansi_c_string":
                return [Value(text_of(node).removeprefix("$")[1:-1])]
            case "array":
                return spaced(self.expand(child) for child in node.named_children if child.type != "comment")
            case "concatenation" | "command_name":
                return self._in_a_row(node.children)
            case "process_substitution" | "ERROR":
                return [UNKNOWN]
        return [_literal(text_of(node))]

    def _in_a_row(self, nodes: list["Node"]) -> Pieces:
        pieces: Pieces = []
        for index, node in enumerate(nodes):
            if index and node.start_byte > nodes[index - 1].end_byte:
                pieces.append(SPACE)
            pieces += self.expand(node)
        return pieces

    def between_brackets(self, node: "Node") -> Pieces:
        """Of a string or a sum: its text as it stands, with the expansions in it worked out."""
        source, pieces = node.text or b"", []
        position = node.children[0].end_byte - node.start_byte
        for inner in _expansions_in(node):
            # The parser counts the spaces before an expansion to it.
            sign = re.search(rb"[$`]", inner.text or b"")
            start = inner.start_byte - node.start_byte + (sign.start() if sign else 0)
            pieces += [_literal(source[position:start].decode(errors="replace")), *self.expand(inner)]
            position = inner.end_byte - node.start_byte
        rest = source[position : len(source) - len(node.children[-1].type)]
        return [*pieces, _literal(rest.decode(errors="replace"))]

    def _parameter(self, node: "Node") -> Pieces:
        """${NAME}, ${NAME[@]}, and their forms with :-, :=, :? and :+."""
        subject, *rest = node.children[1:-1] or [node]
        name = re.fullmatch(r"(\w+|[@*#])(?:\[[@*]\])?", text_of(subject))
        sign = text_of(rest[0]).removeprefix(":") if rest else "?"
        if name is None or sign not in ("-", "=", "?", "+"):
            return [UNKNOWN]
        pieces = self.get(name[1])
        is_set = name[1] in self.values and bool(joined(pieces).text)
        if sign == "+":
            return self._in_a_row(rest[1:]) if is_set else []
        if sign in "-=" and (not is_set or joined(pieces).text == UNKNOWN.text):
            pieces = doubted(self._in_a_row(rest[1:]), Doubt.FALLBACK)
            if sign == "=":
                self.values[name[1]] = pieces
        return pieces

    def _printed(self, substitution: "Node") -> Value:
        """Of the commands whose output a script takes, only expr can be worked out."""
        match substitution.named_children:
            case [command] if command.type == "command" and text_of(command.children[0]) == "expr":
                return self.arithmetic(spaced(map(self.expand, command.children[1:])))
        return UNKNOWN

    def arithmetic(self, pieces: Pieces) -> Value:
        used = list(pieces)

        def number_named(name: str) -> int | None:
            used.extend(value := self.get(name))
            return _whole_number(joined(value).text, lambda _: None)

        number, doubt = _whole_number(joined(pieces).text, number_named), joined(used).doubt
        return UNKNOWN if number is None or Doubt.UNKNOWN in doubt else Value(str(number), doubt)


def _expansions_in(node: "Node") -> list["Node"]:
    found = []
    for child in node.children:
        found += [child] if child.type in _EXPANSIONS else _expansions_in(child)
    return found


def _whole_number(text: str, lookup: Lookup) -> int | None:
    text = " ".join(text.replace('"', "").split())
    has_suffixed_number = re.search(r"\d[A-Za-z]", re.sub(r"\b[A-Za-z_]\w*", "", text))  # such as 1e3 or 4k
    if has_suffixed_number or not re.fullmatch(r"[\w ()+*/%<>=!-]+", text, re.ASCII):
        return None
    try:
        number = value_of(text, lookup, WHOLE)
    except ShardscopeError:
        return None
    return int(number) if isinstance(number, int) and abs(number) < _MAX_NUMBER else None
