"""Reads a shell script as text: it substitutes variables and follows the branches it can decide. Nothing is run."""

import operator
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from ...core.errors import ShardscopeError
from .shell_expansion import LimitExceeded, Variables
from .shell_syntax import parse_shell, text_of
from .shell_words import UNKNOWN, Doubt, Pieces, Value, doubted, joined, spaced, split

if TYPE_CHECKING:
    from tree_sitter import Node

MAX_SCRIPT_CHARACTERS = 1_000_000
_MAX_NESTING = 24
_MAX_PATTERN_CHARACTERS = 200
_COST_OF_A_WORD = 200  # in a function, so that calls which multiply are refused at once
_UPDATE = re.compile(r"\s*([A-Za-z_]\w*)\s*(?:([-+*/]?)=(?!=)(.+)|(\+|-)\4\s*)", re.DOTALL)
_RUNS_ITS_INPUT = re.compile(r"(?:^|[\s|/])(?:bash|sh|zsh|ssh|sbatch)(?:\s|$)")
_COMPARISONS = {f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_PREFIXES = ("time", "exec")

Truth = bool | None  # None where the script's own text does not decide it


def _matches(subject: Value, pattern: Value) -> Truth:
    if not (subject.is_known and pattern.is_known):
        return None
    return fnmatchcase(subject.text[:_MAX_PATTERN_CHARACTERS], pattern.text[:_MAX_PATTERN_CHARACTERS])


def _negated(truth: Truth) -> Truth:
    return None if truth is None else not truth


def _any(truths: Iterable[Truth]) -> Truth:
    found = set(truths)
    if True in found:
        return True
    return None if None in found else False


def _test(words: list[Value]) -> Truth:
    if not all(word.is_known for word in words):
        return None
    match [word.text for word in words]:
        case ["!", _, *_]:
            return _negated(_test(words[1:]))
        case ["-n" | "-z" as kind, text]:
            return bool(text) == (kind == "-n")
        case [_, "=" | "==", _]:
            return _matches(words[0], words[2])
        case [_, "!=", _]:
            return _negated(_matches(words[0], words[2]))
        case [left, kind, right] if kind in _COMPARISONS and re.fullmatch("[0-9]{1,18} [0-9]{1,18}", f"{left} {right}"):
            return _COMPARISONS[kind](int(left), int(right))
    return None


def _is_sum(node: "Node") -> bool:
    return node.child_count > 1 and node.children[0].type == "(("


def _is_test(node: "Node") -> bool:
    if node.type in ("list", "negated_command"):
        return all(map(_is_test, node.named_children))
    return node.type == "test_command" or (node.type == "command" and text_of(node.children[0]) == "test")


class Script:
    """`reads_everything` also takes here-documents for script, and runs the functions that nothing calls."""

    def __init__(self, text: str, environment: dict[str, str], reads_everything: bool = False) -> None:
        if len(text) > MAX_SCRIPT_CHARACTERS:
            raise ShardscopeError(f"The script is longer than the limit of {MAX_SCRIPT_CHARACTERS:,} characters.")
        self.variables = Variables(environment)
        self.commands: list[list[Value]] = []
        self._reads_everything = reads_everything
        self._doubt = Doubt.NONE  # of the branch that is being read
        self._functions: dict[str, Node] = {}
        self._called: set[str] = set()
        self._hidden: list[dict[str, Pieces | None]] = []  # for each call under way, what its locals stand in front of
        root, faulty_lines = parse_shell(text)
        self.faulty_lines = sorted({line + 1 for line in faulty_lines})
        statement = root
        try:
            for statement in root.named_children:
                self._run(statement)
            for name in list(self._functions) if reads_everything else ():
                if name not in self._called:
                    self._call(name, [])
        except (LimitExceeded, RecursionError) as error:
            what = error if isinstance(error, LimitExceeded) else "commands nest hundreds deep"
            line = statement.start_point[0] + 1
            raise ShardscopeError(f"Line {line}: the script's {what}, which is beyond the limit.") from None

    @property
    def programs(self) -> list[list[Value]]:
        """The commands that do more than print."""
        return [command for command in self.commands if command[0].text not in ("echo", "printf", ":")]

    def _run(self, node: "Node") -> None:
        if self._hidden:
            self.variables.spend((1 + node.child_count) * _COST_OF_A_WORD)
        match node.type:
            case "command":
                self._command(node.named_children)
            case "variable_assignment":
                self._assign(node)
            case "declaration_command":
                self._declare(node)
            case "unset_command":
                for name in node.named_children:
                    self.variables.values[text_of(name)] = []
            case "function_definition":
                self._functions[text_of(node.named_children[0])] = node.child_by_field_name("body") or node
            case "if_statement":
                self._if(node)
            case "case_statement":
                self._case(node)
            case "list":
                self._list(node)
            case "redirected_statement":
                self._redirected(node)
            case "for_statement":
                self.variables.values[text_of(node.named_children[0])] = [UNKNOWN]
                self._run(node.named_children[-1])
            case _ if _is_sum(node):
                self._update(self.variables.between_brackets(node))
            case _:  # a block, a pipeline or a loop, which is read once
                for child in node.named_children:
                    self._run(child)

    def _command(self, nodes: list["Node"]) -> None:
        arguments = []
        for node in nodes:
            if node.type == "variable_assignment":
                self._assign(node)
            elif not node.type.endswith("_redirect"):
                arguments.append(doubted(self.variables.expand(node), self._doubt))
        while arguments and joined(arguments[0]).text in _PREFIXES:
            del arguments[0]
        words = split(spaced(arguments))
        if not words:
            return
        if words[0].text == "let":
            for argument in arguments[1:]:
                self._update(argument)
        elif words[0].text in self._functions:
            self._call(words[0].text, arguments[1:])
        else:
            self.commands.append(words)

    def _assign(self, node: "Node") -> None:
        name, sign, *rest = node.children
        variable = text_of(name).partition("[")[0]
        pieces = doubted([piece for value in rest for piece in self.variables.expand(value)], self._doubt)
        if name.type == "subscript":
            pieces = spaced([pieces])
        if (sign.type == "+=" or name.type == "subscript") and variable in self.variables.values:
            pieces = self.variables.values[variable] + pieces
            self.variables.spend(len(pieces))
        self.variables.values[variable] = pieces

    def _declare(self, node: "Node") -> None:
        for child in node.named_children:
            if child.type == "variable_assignment":
                if node.children[0].type == "local" and self._hidden:
                    name = text_of(child.children[0])
                    self._hidden[-1].setdefault(name, self.variables.values.get(name))
                self._assign(child)

    def _update(self, pieces: Pieces) -> None:
        """As let and (( )) do."""
        text, doubt = joined(pieces)
        if match := _UPDATE.fullmatch(text):
            name, sign, amount = match[1], match[2] or match[4], match[3] or "1"
            formula = f"{name} {sign} ({amount})" if sign else amount
            self.variables.values[name] = [self.variables.arithmetic([Value(formula, doubt | self._doubt)])]

    def _call(self, name: str, arguments: list[Pieces]) -> None:
        if len(self._hidden) > _MAX_NESTING:
            raise LimitExceeded(f"functions call each other more than {_MAX_NESTING} deep")
        self._called.add(name)
        values = self.variables.values
        given = {str(place): value for place, value in enumerate(arguments, 1)} | dict.fromkeys("@*", spaced(arguments))
        self._hidden.append({key: values.get(key) for key in given})
        values.update(given)
        self._run(self._functions[name])
        for key, value in self._hidden.pop().items():
            if value is None:
                values.pop(key, None)
            else:
                values[key] = value

    def _holds(self, node: "Node") -> Truth:
        parts = [child for child in node.children if child.type != "comment"]
        if _is_sum(node):
            value = self.variables.arithmetic(self.variables.between_brackets(node))
            return value.text != "0" if value.is_known else None
        match node.type, [part.type for part in parts]:
            case "list" | "binary_expression", [_, "||", _]:
                return _any(map(self._holds, parts[::2]))
            case "list" | "binary_expression", [_, "&&", _]:
                return _negated(_any(_negated(self._holds(part)) for part in parts[::2]))
            case _, ["!", _]:
                return _negated(self._holds(parts[1]))
            case "test_command" | "parenthesized_expression", [_, _, _]:
                return self._holds(parts[1])
            case "unary_expression" | "binary_expression", _:
                return _test(self._operands(node))
            case "command", _ if _is_test(node):
                return _test(self._operands(node)[1:])
        return None

    def _operands(self, node: "Node") -> list[Value]:
        if node.type in ("command", "unary_expression", "binary_expression"):
            return [word for child in node.children for word in self._operands(child)]
        return [joined(self.variables.expand(node))]

    def _branch(self, holds: Truth, statements: Iterable["Node"]) -> bool:
        """Whether it is taken. Of branches that cannot be decided, the first is."""
        if holds is False:
            return False
        outer = self._doubt
        if holds is None:
            self._doubt = Doubt.CONDITIONAL
        for statement in statements:
            self._run(statement)
        self._doubt = outer
        return True

    def _if(self, node: "Node") -> None:
        others = [child for child in node.children if child.type in ("elif_clause", "else_clause")]
        for clause in (node, *others):
            kinds = [child.type for child in clause.children]
            start = kinds.index("then") if "then" in kinds else 0
            conditions = [child for child in clause.children[:start] if child.is_named and child.type != "comment"]
            body = [child for child in clause.children[start:] if child.is_named and child not in others]
            if self._branch(self._holds(conditions[-1]) if conditions else True, body):
                return

    def _case(self, node: "Node") -> None:
        subject = joined(self.variables.expand(node.children[1]))
        for item in (child for child in node.children if child.type == "case_item"):
            patterns = item.children_by_field_name("value")
            holds = _any(_matches(subject, joined(self.variables.expand(pattern))) for pattern in patterns)
            if self._branch(holds, (child for child in item.named_children if child not in patterns)):
                return

    def _list(self, node: "Node") -> bool:
        """Whether `a && b` or `a || b` succeeds, if every command but a test does."""
        left, right = node.named_children[0], node.named_children[-1]
        is_and = any(child.type == "&&" for child in node.children)
        if _is_test(left) or _is_sum(left):
            succeeds = self._holds(left)
            self._run(left)
        elif left.type == "list":
            succeeds = self._list(left)
        else:
            succeeds = self._branch(True, [left])
        return self._branch(succeeds if is_and else _negated(succeeds), [right]) or not is_and

    def _redirected(self, node: "Node") -> None:
        body, redirects = node.child_by_field_name("body"), node.children_by_field_name("redirect")
        # The parser takes the words after a redirection for more of its targets.
        later = [word for redirect in redirects for word in redirect.children_by_field_name("destination")[1:]]
        if body and body.type == "command":
            self._command(body.named_children + later)
        elif body:
            self._run(body)
            self._command(later)
        for redirect in redirects:
            for document in (child for child in redirect.children if child.type == "heredoc_body"):
                opening = (node.text or b"")[: document.start_byte - node.start_byte].decode(errors="replace")
                if self._reads_everything or _RUNS_ITS_INPUT.search(opening):
                    self.variables.spend(len(text_of(document)))
                    self._run(parse_shell(text_of(document)).root)
