"""How long work reports on itself. It is cancelled by an exception raised from the callback."""

from collections.abc import Callable

Progress = Callable[[float], object]  # called with the share that is done


def unwatched(_share: float) -> None:
    pass


def part_of(progress: Progress, index: float, count: float) -> Progress:
    """The callback for one of `count` equal parts of the work."""
    return lambda share: progress((index + share) / count)
