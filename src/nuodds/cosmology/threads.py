"""Batches of samples on several cores. NumPy releases the interpreter's lock for most of their work."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from threadpoolctl import ThreadpoolController

_MOST_THREADS = 4
"""Beyond this the interpreter's lock takes back what more cores give."""


@cache
def _linear_algebra() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def for_each(function: Callable[[slice], None], parts: Sequence[slice]) -> None:
    """On as many threads as linear algebra may use, so that OMP_NUM_THREADS holds, and in its place."""
    libraries = _linear_algebra() if len(parts) > 2 else None
    threads = min((library["num_threads"] for library in libraries.info()), default=1) if libraries else 1
    if libraries is None or threads == 1:
        for part in parts:
            function(part)
        return
    pool = ThreadPoolExecutor(min(threads, _MOST_THREADS))
    try:
        with libraries.limit(limits=1):
            list(pool.map(function, parts))
    finally:
        pool.shutdown(cancel_futures=True)
