"""How long work tells its caller how far it has come."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]  # the task, the steps done, the steps in all


def unwatched(task: str, done: int, total: int) -> None:
    """The progress of work that nobody is watching."""
