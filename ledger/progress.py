"""The callback through which slow work reports its progress."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]  # the task, the steps done, the steps in all


def unwatched(task: str, done: int, total: int) -> None:
    """Ignore a report of progress."""
