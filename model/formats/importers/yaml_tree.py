"""YAML as lists, tables and text. No tag is followed, so nothing is built or run."""

from typing import Any

from ...core.errors import ShardscopeError

MAX_CHARACTERS = 2_000_000
_MAX_VALUES = 100_000
_MAX_LEVELS = 32


def _check_size(text: str) -> None:
    """An alias counts as all that it stands for."""
    import yaml

    sizes: dict[str | None, tuple[int, int]] = {}  # values and levels, by anchor
    opened: list[tuple[str | None, int]] = []  # the anchor, and the count at the start
    count = deepest = 0
    for event in yaml.parse(text, yaml.CBaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            sizes[event.anchor] = (_MAX_VALUES, 0)  # what holds itself has no end
            opened.append((event.anchor, count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = (count - start, deepest - len(opened))
        values, levels = sizes.get(event.anchor, (1, 0)) if isinstance(event, yaml.AliasEvent) else (1, 0)
        count, deepest = count + values, max(deepest, len(opened) + levels)
        if count > _MAX_VALUES:
            raise ShardscopeError(f"The YAML expands to more than the limit of {_MAX_VALUES:,} values.")
        if deepest > _MAX_LEVELS:
            raise ShardscopeError(f"The YAML nests deeper than the limit of {_MAX_LEVELS} levels.")


def parse_yaml(text: str) -> list[Any]:
    """Its documents. Every value stays text, so that a host called 010 or no keeps its name."""
    import yaml  # here, so that the window's start does not wait for it

    if len(text) > MAX_CHARACTERS:
        raise ShardscopeError(f"The YAML is longer than the limit of {MAX_CHARACTERS:,} characters.")
    text = text.expandtabs(4)
    try:
        _check_size(text)
        return [document for document in yaml.load_all(text, yaml.CBaseLoader) if document]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ShardscopeError(f"Line {line}: this is not valid YAML ({error.problem}).") from error
    except yaml.YAMLError as error:
        raise ShardscopeError(f"This is not valid YAML ({str(error).splitlines()[0]}).") from error


def yaml_table(text: str) -> dict[str, Any]:
    documents = parse_yaml(text)
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise ShardscopeError("The YAML must hold one table of keys and values.")
    return documents[0]
