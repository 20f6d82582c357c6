"""glibc keeps the hundreds of megabytes that a search has finished with, unless it is asked not to."""

import ctypes
import sys

_M_ARENA_MAX = -8
_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None


def share_one_heap() -> None:
    """Call it before starting a thread: a heap of the thread's own cannot be wholly given back."""
    if set_option := getattr(_LIBC, "mallopt", None):
        set_option(_M_ARENA_MAX, 1)


def return_freed_memory() -> None:
    if trim := getattr(_LIBC, "malloc_trim", None):
        trim(0)
