"""Reads a shell script as text: it substitutes variables and follows the branches it can decide. Nothing is run."""

import ast
import operator
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any

from ...errors import ShardscopeError
from .shell_words import CLOSERS, Word, closing, function_at, statements

# Private-use characters that travel with a value, and say how sure it is.
UNKNOWN, FALLBACK, CONDITIONAL = "\ue000", "\ue001", "\ue002"
MOST_SCRIPT_CHARACTERS = 1_000_000
_MOST_EXPANDED_CHARACTERS = 8_000_000
_MOST_NESTING = 24
_COST_OF_A_WORD = 200  # in a function, so that calls which multiply are refused at once
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)
_UPDATE = re.compile(r"(?:let|\( \() ([A-Za-z_]\w*) ?(?:([-+*/]?)= ?(.{1,200}?)|(\+\+|--))(?: \) \))?")
_PARAMETER = re.compile(r"([A-Za-z_]\w*|\d+|[@*#])(?:\[([^\]]*)\])?(?:(:?[-=?+])(.*))?", re.DOTALL)
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.Mod: operator.mod,
}
_COMPARISONS = {
    "-eq": operator.eq,
    "-ne": operator.ne,
    "-lt": operator.lt,
    "-le": operator.le,
    "-gt": operator.gt,
    "-ge": operator.ge,
}
_PREFIXES = ("export", "local", "declare", "readonly", "typeset", "then", "do", "{", "time", "exec")


def bare(value: str) -> str:
    return value.replace(FALLBACK, "").replace(CONDITIONAL, "")


class Script:
    """`reads_everything` also takes here-documents for script, and runs the functions that nothing calls."""

    def __init__(self, text: str, environment: dict[str, str], reads_everything: bool = False) -> None:
        if len(text) > MOST_SCRIPT_CHARACTERS:
            raise ShardscopeError(f"The script is longer than the limit of {MOST_SCRIPT_CHARACTERS:,} characters.")
        self.variables = dict(environment)
        self.commands: list[list[str]] = []
        self._room = _MOST_EXPANDED_CHARACTERS
        self._branches: list[dict[str, Any]] = []  # for each open `if` or `case`: is it active, taken, undecided
        self._line = 0
        self._functions: dict[str, list[list[Word]]] = {}
        self._called: set[str] = set()
        self._hidden: list[dict[str, str | None]] = []  # for each call under way, what its locals stand in front of
        self._run(list(statements(text, reads_everything)))
        for name in [*self._functions] if reads_everything else ():
            if name not in self._called:
                self._call(name, [])

    def _run(self, script: list[list[Word]]) -> None:
        place = 0
        while place < len(script):
            self._spend(len(script[place]) * _COST_OF_A_WORD * bool(self._hidden))
            if function := function_at(script, place):
                name, body, place = function
                self._functions[name] = body
                continue
            self._line = script[place][0].line if script[place] else self._line
            self._statement([word.text for word in script[place]])
            place += 1

    def _call(self, name: str, arguments: list[str]) -> None:
        self._limit(len(self._hidden) > _MOST_NESTING, f"functions call each other more than {_MOST_NESTING} deep")
        self._called.add(name)
        given = {str(place): value for place, value in enumerate(arguments, 1)} | dict.fromkeys(
            "@*", " ".join(arguments)
        )
        self._hidden.append({key: self.variables.get(key) for key in given})
        self.variables |= given
        self._run(self._functions[name])
        for key, value in self._hidden.pop().items():
            self.variables.pop(key, None) if value is None else self.variables.update({key: value})

    def _spend(self, characters: int) -> None:
        self._room -= characters
        self._limit(
            self._room < 0, f"variables and functions expand to more than {_MOST_EXPANDED_CHARACTERS:,} characters"
        )

    def _limit(self, exceeded: bool, what: str) -> None:
        if exceeded:
            raise ShardscopeError(f"Line {self._line}: the script's {what}, which is beyond the limit.")

    def expand(self, text: str, depth: int = 0) -> str:
        self._limit(depth > _MOST_NESTING, f"expansions nest more than {_MOST_NESTING} deep")
        pieces, position, in_quotes = [], 0, False
        while position < len(text):
            letter, end = text[position], position + 1
            if letter == "\\":
                end += 1
                pieces.append(text[position + 1 : end].strip("\n"))
            elif letter == "`" or (letter == "'" and not in_quotes):
                end = text.find(letter, end) + 1 or len(text)
                inside = text[position + 1 : end - 1]
                pieces.append(self._substituted(inside, depth + 1) if letter == "`" else inside)
            elif letter == "$" and text[end : end + 1] in CLOSERS:
                end = closing(text, end)
                pieces.append(self._bracketed(text[position + 1 : end], depth + 1))
            elif letter == "$" and (name := re.compile(r"[A-Za-z_]\w*|[\d@*#]").match(text, end)):
                end = name.end()
                pieces.append(self.variables.get(name[0], UNKNOWN))
            else:
                in_quotes ^= letter == '"'
                pieces.append(letter.strip('"'))
            self._spend(len(pieces[-1]) + 1)
            position = end
        return "".join(pieces)

    def _bracketed(self, text: str, depth: int) -> str:
        if text.startswith("(("):
            return self._arithmetic(text[2:-2], depth)
        if text.startswith("("):
            return self._substituted(text[1:-1], depth)
        match = _PARAMETER.fullmatch(text[1:-1])
        if match is None or match[2] not in (None, "@", "*"):
            return UNKNOWN
        name, _, kind, other = match.groups()
        value = self.variables.get(name)
        if kind and kind[-1] == "+":
            return self.expand(other, depth) if value else ""
        if kind and kind[-1] in "-=" and (not value or value == UNKNOWN):
            value = FALLBACK + self.expand(other, depth)
            self.variables |= {name: value} if kind[-1] == "=" else {}
        return UNKNOWN if value is None else value

    def _substituted(self, command: str, depth: int) -> str:
        """What a command would print. Only expr can be worked out."""
        name, _, rest = command.strip().partition(" ")
        return self._arithmetic(rest, depth) if name == "expr" else UNKNOWN

    def _arithmetic(self, text: str, depth: int) -> str:
        text = re.sub(
            r"\b[A-Za-z_]\w*", lambda name: self.variables.get(name[0], UNKNOWN)[:40], self.expand(text, depth)[:200]
        )

        def value(node: ast.AST) -> int:
            if isinstance(node, ast.BinOp):
                return _ARITHMETIC[type(node.op)](value(node.left), value(node.right))
            return operator.index(ast.literal_eval(node))  # pyright: ignore[reportArgumentType]

        try:
            if not re.fullmatch(r"[0-9\s()+*/%-]+", bare(text)):
                return UNKNOWN
            return "".join(mark for mark in (FALLBACK, CONDITIONAL) if mark in text) + str(
                value(ast.parse(bare(text).strip(), mode="eval").body)
            )
        except (SyntaxError, ValueError, TypeError, KeyError, ArithmeticError, RecursionError, MemoryError):
            return UNKNOWN

    def _test(self, words: list[str]) -> bool | None:
        """None where the script's own text does not decide it."""
        values = [bare(self.expand(word)) for word in words if word not in ("[", "[[", "]", "]]", "test")]
        if len(values) == 2 and values[0] in ("-n", "-z") and UNKNOWN not in values[1]:
            return bool(values[1]) == (values[0] == "-n")
        if len(values) != 3 or any(UNKNOWN in value for value in values):
            return None
        left, kind, right = values
        if kind in ("=", "==", "!="):
            return fnmatchcase(left[:200], right[:200]) != (kind == "!=")
        is_numeric = kind in _COMPARISONS and all(re.fullmatch("[0-9]{1,18}", side) for side in (left, right))
        return _COMPARISONS[kind](int(left), int(right)) if is_numeric else None

    def _branch(self, holds: bool | None) -> None:
        """Of branches that cannot be decided, the first is taken."""
        state = self._branches[-1]
        state["is_active"] = not state["was_taken"] and holds is not False
        state["was_taken"] |= state["is_active"]
        state["is_undecided"] |= state["is_active"] and holds is None

    def _control(self, words: list[str]) -> list[str]:
        """Returns what is left of the statement."""
        head, branches = words[0], self._branches
        if head in ("if", "case"):
            self._limit(len(branches) > _MOST_NESTING, f"conditions nest more than {_MOST_NESTING} deep")
            subject = bare(self.expand(words[1])) if head == "case" and len(words) > 1 else None
            branches.append({"is_active": False, "was_taken": False, "is_undecided": False, "subject": subject})
        if branches and head in ("if", "elif"):
            self._branch(self._test(words[1:]))
        elif branches and head == "else":
            self._branch(True)
            return words[1:]
        elif branches and head in ("fi", "esac"):
            branches.pop()
        elif (
            branches
            and (subject := branches[-1]["subject"]) is not None
            and ")" in words
            and "(" not in words[1 : words.index(")")]
        ):
            patterns = self.expand("".join(words[: words.index(")")]).lstrip("(")).split("|")
            self._branch(
                None if UNKNOWN in subject else any(fnmatchcase(subject[:200], pattern[:200]) for pattern in patterns)
            )
            return words[words.index(")") + 1 :]
        elif head not in ("case", ";;"):
            return words
        return []

    def _statement(self, words: list[str]) -> None:
        is_local = "local" in words[:2] and bool(self._hidden)
        while words and (
            words[0] in _PREFIXES
            or (words[0].startswith("-") and len(words) > 1 and _ASSIGNMENT.fullmatch(words[1]) and len(words[0]) == 2)
        ):
            words = words[1:]
        words = self._control(words) if words else words
        if not words or not all(state["is_active"] for state in self._branches):
            return
        if match := words[0] in ("let", "(") and _UPDATE.fullmatch(" ".join(words).replace('"', "")):
            name, sign, amount = match[1], match[2] or match[4], match[3] or "1"
            words = [f"{name}=$(({name} {sign[0]} ({amount})))" if sign else f"{name}=$(({amount}))"]
        mark = CONDITIONAL * any(state["is_undecided"] for state in self._branches)
        while words and (match := _ASSIGNMENT.fullmatch(words[0])):
            name, appends, text = match.groups()
            if is_local:
                self._hidden[-1].setdefault(name, self.variables.get(name))
            is_array = words[1:2] == ["("]
            end = (words.index(")") if ")" in words else len(words)) if is_array else 0
            value = " " + " ".join(map(self.expand, words[2:end])) if is_array else self.expand(text)
            self.variables[name] = self.variables.get(name, "") * bool(appends) + re.sub(r"(?<!\S)(?=\S)", mark, value)
            words = words[end + 1 :]
        command = [mark + piece for word in words for piece in self.expand(word).split()]
        if command and bare(command[0]) in self._functions:
            self._call(bare(command[0]), command[1:])
        elif command:
            self.commands.append(command)
