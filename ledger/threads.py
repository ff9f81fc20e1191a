"""Work on several cores, where NumPy, Arrow and signature checks release the interpreter's lock."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextvars import copy_context
from typing import TypeVar

from ledger.errors import UnavailableError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_MOST_THREADS = 8
_WORTH_THREADS = 1 << 16


def thread_count() -> int:
    return min(os.cpu_count() or 1, _MOST_THREADS)


def in_threads(work: Callable[[_Item], _Result], items: Iterable[_Item], size: int | None = None) -> Iterator[_Result]:
    """Return what `map` would, errors included. `size` counts the values in an item; few are not worth a thread.

    After an error or an interruption, it waits only for the items that have begun.
    """
    if size is not None and size < _WORTH_THREADS:
        yield from map(work, items)
        return
    from concurrent.futures import ThreadPoolExecutor  # slow to import

    pool = ThreadPoolExecutor(thread_count())
    try:
        try:
            # The context holds NumPy's settings for floating-point errors.
            pending = deque(pool.submit(copy_context().run, work, item) for item in items)
        except RuntimeError as error:
            raise UnavailableError(f"the machine is short of threads or memory: {error}") from error
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
