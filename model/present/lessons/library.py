"""The packaged lessons, and those of the user's catalog."""

from functools import cache
from typing import Any

from ...core.catalog import own_table, readable, resource, resource_table, with_own_ids
from ...core.records import choose
from .lesson import Lesson


@cache
def _packaged_ids() -> list[str]:
    return sorted(entry.name.removesuffix(".toml") for entry in resource("lessons").iterdir())


def every_lesson_id() -> list[str]:
    return with_own_ids(_packaged_ids(), "lessons")


def lesson_table(name: str) -> dict[str, Any]:
    lesson_id = choose(name, every_lesson_id(), "lesson")
    if lesson_id in _packaged_ids():
        return resource_table("lessons", f"{lesson_id}.toml")
    return own_table("lessons", lesson_id)


def find_lesson(name: str) -> Lesson:
    return Lesson(lesson_table(name))


def lesson_ids() -> list[str]:
    return _packaged_ids() + readable(every_lesson_id()[len(_packaged_ids()) :], find_lesson)


def lesson_titles() -> dict[str, str]:
    """The packaged ones are numbered."""
    return {
        name: (f"{i}. " if name in _packaged_ids() else "") + lesson_table(name)["title"]
        for i, name in enumerate(lesson_ids(), 1)
    }


def lesson_source(name: str) -> bytes | None:
    """A packaged lesson's file, for a teacher to copy."""
    return resource("lessons", f"{name}.toml").read_bytes() if name in _packaged_ids() else None


def lesson_id_titled(title: str) -> str | None:
    return next((name for name in reversed(lesson_ids()) if lesson_table(name)["title"] == title), None)
