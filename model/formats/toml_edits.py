"""Changes to a TOML file that leave its comments and its layout as they were typed."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from difflib import SequenceMatcher
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT, Array, Table, Whitespace

from ..core.toml import STRING_OR_COMMENT, plainly_spaced, toml_text

_MAX_PAIRS_ON_A_LINE = 8


def edited_toml(text: str, before: Mapping[str, Any], after: Mapping[str, Any]) -> str:
    """`text` means `before`, and the result means `after`. Only the keys in which those two differ are touched."""
    try:
        document = tomlkit.parse(plainly_spaced(text).removesuffix("\n") + "\n")
        _edit_table(document, before, after)
        return with_comments_of(text, document.as_string())
    except (TOMLKitError, ValueError):  # it cannot edit every layout that it can read
        return with_comments_of(text, toml_text(dict(after)))


def with_comments_of(old: str, new: str) -> str:
    """A comment outlives its key: one that `new` lacks gets a line of its own, where it stood."""
    comments = _comments_by_line(old)
    lost = Counter(comments.values()) - Counter(_comments_by_line(new).values())
    if not lost:
        return new
    old_lines, new_lines, lines = old.split("\n"), new.split("\n"), []
    for change, old_start, old_end, start, end in SequenceMatcher(None, old_lines, new_lines).get_opcodes():
        if change != "equal":
            for comment in (comments.get(number, "") for number in range(old_start, old_end)):
                if lost[comment]:
                    lost[comment] -= 1
                    lines.append(comment)
        lines += new_lines[start:end]
    return "\n".join(lines).rstrip("\n") + "\n"


def _comments_by_line(text: str) -> dict[int, str]:
    comments, line, position = {}, 0, 0
    for match in STRING_OR_COMMENT.finditer(text):
        line, position = line + text.count("\n", position, match.start()), match.start()
        if match[0].startswith("#"):
            comments[line] = match[0]
    return comments


def _edit_table(table: Any, before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
    for key in before:
        if key in table and key not in after:
            del table[key]
    for key, value in after.items():
        if key in before and before[key] == value:
            continue
        typed = table.get(key)
        with _closing_lines_kept(typed):
            if isinstance(typed, Mapping) and isinstance(value, Mapping):
                _edit_table(typed, before.get(key, {}), value)
            elif isinstance(typed, AoT) and isinstance(value, list) and len(typed) == len(before.get(key, ())):
                _edit_list(typed, before[key], value)
            elif isinstance(typed, Array) and isinstance(value, list) and _is_laid_out(typed):
                _edit_list(typed, typed.unwrap(), value)
            else:
                table[key] = _item(value)


def _is_laid_out(array: Array) -> bool:
    return "#" in array.as_string() or any(isinstance(entry, Mapping) for entry in array)


def _edit_list(entries: Any, before: list[Any], after: list[Any]) -> None:
    changes = SequenceMatcher(None, list(map(repr, before)), list(map(repr, after)), autojunk=False).get_opcodes()
    for change, start, end, new_start, new_end in reversed(changes):  # from the end, so that positions stay valid
        if change == "equal":
            continue
        values = after[new_start:new_end]
        edited = min(end - start, len(values)) if values and isinstance(values[0], Mapping) else 0
        for index in reversed(range(start + edited, end)):
            del entries[index]
        for index, value in enumerate(values, start):
            if index < start + edited:
                with _closing_lines_kept(entries[index]):
                    _edit_table(entries[index], before[index], value)
            else:
                entries.insert(index, value)
                if isinstance(entries, AoT):
                    _set_apart(entries, index)


def _set_apart(tables: AoT, index: int) -> None:
    """With a blank line on each side that has a neighbour."""
    if index and not tables[index - 1].as_string().endswith("\n\n"):
        tables[index].trivia.indent = "\n"
    if index + 1 < len(tables):
        tables[index].add(tomlkit.nl())


def _item(value: Any) -> Any:
    if isinstance(value, list) and len(value) > _MAX_PAIRS_ON_A_LINE and isinstance(value[0], list):
        return tomlkit.item(value).multiline(True)
    return value


@contextmanager
def _closing_lines_kept(item: object) -> Iterator[None]:
    """tomlkit counts the comment above a header to the table before it, and would add new keys beneath that."""
    if not isinstance(item, Table | AoT) or not item:
        yield
        return
    body, closing = _last_body(item), []
    while body and body[-1][0] is None:
        closing.insert(0, body.pop())
    while any(isinstance(line, Whitespace) for _, line in closing) and not isinstance(closing[0][1], Whitespace):
        body.append(closing.pop(0))  # above the blank line, it is about this table
    yield
    _last_body(item).extend(closing)


def _last_body(item: Table | AoT) -> list[Any]:
    body = (item[-1] if isinstance(item, AoT) else item).value.body
    key, last = next(((key, last) for key, last in reversed(body) if key), (None, None))
    if key and not key.is_dotted() and isinstance(last, Table | AoT) and last:
        return _last_body(last)
    return body
