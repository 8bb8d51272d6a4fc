"""Settings that speed up senselens's own processes. The Python interface changes nothing in a user's."""

import ctypes
import gc
from contextlib import suppress

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def speed_up_process() -> None:
    """Tune the garbage collector and the memory allocator of this process for running models."""
    # Importing torch and transformers makes a million objects that last. The garbage collector would go over
    # them again and again.
    gc.set_threshold(200_000)
    # glibc would hand each layer's tensors back to the kernel, and take page faults to get them again.
    with suppress(AttributeError, OSError, TypeError):  # there is no glibc
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 32 << 20)
        mallopt(M_TRIM_THRESHOLD, 256 << 20)
