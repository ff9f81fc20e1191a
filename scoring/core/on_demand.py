"""A mapping whose values are worked out whenever they are read."""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

_Value = TypeVar("_Value")


class OnDemand(Mapping[str, _Value]):
    """It keeps no value, since all the forecasts and losses of a long study would fill the memory."""

    def __init__(self, makers: Mapping[str, Callable[[], _Value]]) -> None:
        self._makers = makers

    def __getitem__(self, name: str) -> _Value:
        return self._makers[name]()

    def __contains__(self, name: object) -> bool:
        return name in self._makers

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)
