"""A shell script cut into statements and words, before anything is expanded."""

import re
from collections.abc import Iterator
from typing import NamedTuple

CLOSERS = {"(": ")", "{": "}"}
_RUNS_ITS_INPUT = re.compile(r"\|?(?:\S*/)?(?:bash|sh|zsh|ssh|sbatch)")


class Word(NamedTuple):
    text: str
    line: int


def closing(text: str, start: int) -> int:
    """The index after the bracket that closes the one at `start`."""
    depth, opener = 0, text[start]
    for match in re.compile(f"[{opener}{CLOSERS[opener]}]").finditer(text, start):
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
        elif letter == "$" and text[position + 1 : position + 2] in CLOSERS:
            position = closing(text, position + 1)
        elif letter == "`" or (letter == "'" and not in_quotes):
            position = text.find(letter, position + 1) + 1 or len(text)
        else:
            in_quotes ^= letter == '"'
            position += 1
    return min(position, len(text))


def _text_follows_until(words: list[Word]) -> str | None:
    """The word that ends this statement's here-document, unless that goes to a shell and so is more of the script."""
    texts = [word.text for word in words]
    if any(_RUNS_ITS_INPUT.fullmatch(text) for text in texts):
        return None
    unquoted = " ".join(text for text in texts if "<<" not in text or not re.match(r"[^<]*[$\"']", text))
    opening = re.search(r"(?<!<)<<(?!<)-? ?\\?['\"]?([A-Za-z_][\w.-]*)", unquoted)
    return opening and opening[1]


def statements(text: str, reads_here_documents: bool) -> Iterator[list[Word]]:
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
            if not reads_here_documents:
                heredoc = heredoc or _text_follows_until(words)
            yield from filter(None, (words, [Word(";;", line)] * text.startswith(";;", position)))
            words = []
            if heredoc and letter == "\n":
                last = re.compile(rf"^\s?[ \t]*{re.escape(heredoc)}$", re.MULTILINE).search(text, end)
                end, heredoc = last.end() if last else len(text), None
        elif letter in "()":
            in_array = letter == "(" and bool(words) and words[-1].text.endswith("=")
            words.append(Word(letter, line))
        elif letter not in " \t\n;":
            end = max(_word_end(text, position), end)
            words.append(Word(text[position:end], line))
        line += text.count("\n", position, end)
        position = end
    yield words


def function_at(script: list[list[Word]], start: int) -> tuple[str, list[list[Word]], int] | None:
    """If a function is defined by this statement: its name, its body, and the statement after it."""
    texts = [word.text for word in script[start][:4]]
    named_at = int(texts[:1] == ["function"])
    has_brackets = texts[named_at + 1 : named_at + 3] == ["(", ")"]
    if len(texts) <= named_at or not (named_at or has_brackets):
        return None
    body, depth, end = [], 0, start
    while end < len(script) and (depth or not body):
        words = script[end][named_at + 1 + 2 * has_brackets :] if end == start else script[end]
        depth += sum((word.text == "{") - (word.text == "}") for word in words)
        body += [words] if words else []
        end += 1
    return texts[named_at], body, end
