"""Ways to work a thing out once without a global cache: each result lives only as long as something that uses it."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar
from weakref import WeakValueDictionary

Arguments = ParamSpec("Arguments")
Owner = TypeVar("Owner")
Result = TypeVar("Result")


class Memo(Generic[Result]):
    """Results by key. When it is full it starts afresh, which threads can share without a lock."""

    def __init__(self, max_size: int) -> None:
        self._max_size = max_size
        self._results: dict[Hashable, Result] = {}

    def get(self, key: Hashable, make: Callable[..., Result], *arguments: Any) -> Result:
        try:
            return self._results[key]
        except KeyError:
            if len(self._results) >= self._max_size:
                self._results = {}
        return self._results.setdefault(key, make(*arguments))


def cached_on_owner(
    max_size: int,
) -> Callable[[Callable[Concatenate[Owner, Arguments], Result]], Callable[Concatenate[Owner, Arguments], Result]]:
    """Keeps a function's results on its first argument, so that they go when it goes."""

    def decorate(function: Callable[..., Result]) -> Callable[..., Result]:
        name = f"_memo_of_{function.__name__}"

        @wraps(function)
        def cached(owner: Any, *arguments: Hashable) -> Result:
            try:
                return owner.__dict__[name][arguments]
            except KeyError:
                results = owner.__dict__.setdefault(name, {})
            if len(results) >= max_size:
                results.clear()
            return results.setdefault(arguments, function(owner, *arguments))

        return cached

    return decorate


def interned(make: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Equal arguments give the same object for as long as anyone holds it. Nothing is kept alive."""
    alive: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()

    def find(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        key = arguments, *keywords.items()
        return alive.get(key) or alive.setdefault(key, make(*arguments, **keywords))

    return find
