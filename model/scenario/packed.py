"""A scenario in little memory. An undo history holds hundreds of them, with up to thousands of moves each."""

import zlib
from itertools import chain

import numpy as np
from msgspec.structs import replace

from .records import Scenario
from .tables import with_entries

Moves = tuple[tuple[int, int], ...]


def _packed(moves: Moves) -> bytes:
    pairs = np.fromiter(chain.from_iterable(moves), np.int32).reshape(-1, 2)
    return zlib.compress(np.diff(pairs, axis=0, prepend=0).astype(np.int32).tobytes(), 1)


def _unpacked(steps: bytes) -> Moves:
    ranks, devices = np.frombuffer(zlib.decompress(steps), np.int32).reshape(-1, 2).cumsum(axis=0).T
    return tuple(zip(ranks.tolist(), devices.tolist(), strict=True))


def _with_moves(scenario: Scenario, moves: list[Moves]) -> Scenario:
    pairs = zip(scenario.entries, moves, strict=True)
    entries = [replace(entry, placement=replace(entry.placement, moves=own)) for entry, own in pairs]
    return with_entries(scenario, entries, scenario.selected)


class Packed:
    def __init__(self, scenario: Scenario) -> None:
        self._steps = [_packed(entry.placement.moves) for entry in scenario.entries]
        self._rest = _with_moves(scenario, [()] * len(self._steps))

    def unpacked(self) -> Scenario:
        return _with_moves(self._rest, [_unpacked(steps) for steps in self._steps])
