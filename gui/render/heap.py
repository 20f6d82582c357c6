"""glibc keeps the hundreds of megabytes that a search has finished with, unless it is asked not to."""

import ctypes
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_KEPT_BYTES = 2**25
_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None


def tune_the_heap() -> None:
    """Call it before starting a thread: a heap of the thread's own cannot be wholly given back."""
    if set_option := getattr(_LIBC, "mallopt", None):
        set_option(_M_ARENA_MAX, 1)
        # A frame's scratch arrays stay in the heap for the next, which would otherwise fault every page in again.
        set_option(_M_MMAP_THRESHOLD, _KEPT_BYTES // 4)
        set_option(_M_TRIM_THRESHOLD, _KEPT_BYTES)


def return_freed_memory() -> None:
    if trim := getattr(_LIBC, "malloc_trim", None):
        trim(0)
