"""Reads a shell script as text: it substitutes variables and follows the branches it can decide. Nothing is run."""

import ast
import operator
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from ...errors import ShardscopeError

# Private-use characters that travel with a value, and say how sure it is.
UNKNOWN, FALLBACK, CONDITIONAL = "\ue000", "\ue001", "\ue002"
MOST_SCRIPT_CHARACTERS = 1_000_000
_MOST_EXPANDED_CHARACTERS = 8_000_000
_MOST_NESTING = 24
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)
_PARAMETER = re.compile(r"([A-Za-z_]\w*|\d+|[@*#])(?:\[([^\]]*)\])?(?:(:?[-=?+])(.*))?", re.DOTALL)
# Their here-documents are text. Those of a shell, srun or sbatch are more of the script.
_TAKES_TEXT = re.compile(r"cat|tee|:|true|python[\d.]*|<<.*")
_CLOSERS = {"(": ")", "{": "}"}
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


class Word(NamedTuple):
    text: str
    line: int


def bare(value: str) -> str:
    return value.replace(FALLBACK, "").replace(CONDITIONAL, "")


def _closing(text: str, start: int) -> int:
    """The index after the bracket that closes the one at `start`."""
    depth, opener = 0, text[start]
    for match in re.compile(f"[{opener}{_CLOSERS[opener]}]").finditer(text, start):
        depth += 1 if match[0] == opener else -1
        if not depth:
            return match.end()
    return len(text)


def _word_end(text: str, position: int) -> int:
    in_quotes = False
    while position < len(text) and (in_quotes or text[position] not in " \t\n;()"):
        letter = text[position]
        if letter == "\\":
            if text.startswith("\n", position + 1) and not in_quotes:
                break
            position += 2
        elif letter == "$" and text[position + 1 : position + 2] in _CLOSERS:
            position = _closing(text, position + 1)
        elif letter == "`" or (letter == "'" and not in_quotes):
            position = text.find(letter, position + 1) + 1 or len(text)
        else:
            in_quotes ^= letter == '"'
            position += 1
    return min(position, len(text))


def _statements(text: str) -> Iterator[list[Word]]:
    """The words of each statement, unexpanded. An array's words follow its `NAME=` and "("."""
    words: list[Word] = []
    position, line, in_array, heredoc = 0, 1, False, None
    while position < len(text):
        letter, end = text[position], position + 1
        if letter == "#":
            end = (text.find("\n", position) + 1 or len(text) + 1) - 1
        elif text.startswith("\\\n", position):
            end += 1
        elif letter in "\n;" and not in_array:
            end += text.startswith(";;", position)
            yield from filter(None, (words, [Word(";;", line)] * text.startswith(";;", position)))
            words = []
            if heredoc and letter == "\n":
                closing = re.compile(rf"^\s?[ \t]*{re.escape(heredoc)}$", re.MULTILINE).search(text, end)
                end, heredoc = closing.end() if closing else len(text), None
        elif letter in "()":
            in_array = letter == "(" and bool(words) and words[-1].text.endswith("=")
            words.append(Word(letter, line))
        elif letter not in " \t\n;":
            end = max(_word_end(text, position), end)
            words.append(Word(text[position:end], line))
            opening = re.search(r"<<-? ?\\?['\"]?(\w+)['\"]?$", " ".join(word.text for word in words[-2:]))
            heredoc = opening[1] if opening and _TAKES_TEXT.fullmatch(words[0].text) else heredoc
        line += text.count("\n", position, end)
        position = end
    yield words


class Script:
    def __init__(self, text: str, environment: dict[str, str]) -> None:
        if len(text) > MOST_SCRIPT_CHARACTERS:
            raise ShardscopeError(f"The script is longer than the limit of {MOST_SCRIPT_CHARACTERS:,} characters.")
        self.variables = dict(environment)
        self.commands: list[list[str]] = []
        self._room = _MOST_EXPANDED_CHARACTERS
        self._branches: list[dict[str, Any]] = []  # for each open `if` or `case`: is it active, taken, undecided
        self._line = 0
        for words in _statements(text):
            self._line = words[0].line if words else self._line
            self._statement([word.text for word in words])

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
            elif letter == "$" and text[end : end + 1] in _CLOSERS:
                end = _closing(text, end)
                pieces.append(self._bracketed(text[position + 1 : end], depth + 1))
            elif letter == "$" and (name := re.compile(r"[A-Za-z_]\w*|[\d@*#]").match(text, end)):
                end = name.end()
                pieces.append(self.variables.get(name[0], UNKNOWN))
            else:
                in_quotes ^= letter == '"'
                pieces.append(letter.strip('"'))
            self._room -= len(pieces[-1]) + 1
            self._limit(self._room < 0, f"variables expand to more than {_MOST_EXPANDED_CHARACTERS:,} characters")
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
        if "{" in words[:5] and (words[0] == "function" or words[1:3] == ["(", ")"]):
            words = words[words.index("{") :]  # a function's body is read where it stands
        if len(words) == 2 and words[0] == "let" and (match := _ASSIGNMENT.fullmatch(words[1].strip("'\""))):
            words = [f"{match[1]}=$(({match[1] + '+' if match[2] else ''}{match[3]}))"]
        while words and (
            words[0] in _PREFIXES
            or (words[0].startswith("-") and len(words) > 1 and _ASSIGNMENT.fullmatch(words[1]) and len(words[0]) == 2)
        ):
            words = words[1:]
        words = self._control(words) if words else words
        if not words or not all(state["is_active"] for state in self._branches):
            return
        mark = CONDITIONAL * any(state["is_undecided"] for state in self._branches)
        while words and (match := _ASSIGNMENT.fullmatch(words[0])):
            name, appends, text = match.groups()
            is_array = words[1:2] == ["("]
            end = (words.index(")") if ")" in words else len(words)) if is_array else 0
            value = " " + " ".join(map(self.expand, words[2:end])) if is_array else self.expand(text)
            self.variables[name] = self.variables.get(name, "") * bool(appends) + re.sub(r"(?<!\S)(?=\S)", mark, value)
            words = words[end + 1 :]
        if words:
            self.commands.append([mark + piece for word in words for piece in self.expand(word).split()])
