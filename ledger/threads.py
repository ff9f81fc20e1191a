"""Work on several cores, where NumPy and Arrow release the interpreter's lock."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_MOST_THREADS = 8
_WORTH_THREADS = 1 << 16


def in_threads(work: Callable[[_Item], _Result], items: Iterable[_Item], size: int | None = None) -> Iterator[_Result]:
    """Return what `map` would, errors included. `size` counts the values in an item; few are not worth a thread."""
    if size is not None and size < _WORTH_THREADS:
        yield from map(work, items)
        return
    from concurrent.futures import ThreadPoolExecutor  # slow to import

    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        yield from pool.map(work, items)
