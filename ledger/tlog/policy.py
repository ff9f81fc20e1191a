"""C2SP trust policies: the logs and witnesses that a reader believes."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ledger.errors import RefusedError, located
from ledger.tlog.note import COSIGNER, VerifierKey, parse_any_key
from ledger.wording import listed, quoted

MAX_POLICY_ITEMS = 200
UNCHECKED = "unchecked"  # starts each line that `ledger policy` copied from a ledger, so that no reader accepts it yet
Cosigned = Mapping[VerifierKey, int]  # when each witness cosigned one checkpoint


def majority_of(witnesses: int) -> int:
    return witnesses // 2 + 1 if witnesses else 0


@dataclass(frozen=True)
class Quorum:
    """A requirement that `threshold` of the members cosign. Each member is a witness or a smaller quorum."""

    threshold: int = 0
    members: "tuple[VerifierKey | Quorum, ...]" = ()

    @property
    def witnesses(self) -> list[VerifierKey]:
        """The witnesses among its members, at any depth."""
        return [key for each in self.members for key in (each.witnesses if isinstance(each, Quorum) else [each])]

    def describe(self) -> str:
        """Return a phrase like `2 of ann, bob, eve`."""
        names = (f"({each.describe()})" if isinstance(each, Quorum) else each.name for each in self.members)
        return f"{self.threshold} of {listed(names)}"

    def met_at(self, cosigned: Cosigned) -> int | None:
        """Return the instant at which the quorum was met, or None if it was not. A quorum of nobody is met at 0."""
        instants = (each.met_at(cosigned) if isinstance(each, Quorum) else cosigned.get(each) for each in self.members)
        met = [0, *sorted(instant for instant in instants if instant is not None)]
        return met[self.threshold] if self.threshold < len(met) else None

    def is_met_by(self, witnesses: Iterable[VerifierKey]) -> bool:
        return self.met_at(dict.fromkeys(witnesses, 0)) is not None


@dataclass(frozen=True)
class Policy:
    logs: tuple[VerifierKey, ...]
    witnesses: tuple[VerifierKey, ...]
    quorum: Quorum

    @classmethod
    def parse(cls, text: str) -> "Policy":
        """Parse a policy file. Raises RefusedError, with the line's number where one line is at fault."""
        parser = _Parser()
        for number, line in enumerate(text.split("\n"), 1):
            with located(f"line {number}"):
                parser.read(line)
        if parser.quorum is None:
            raise RefusedError("a policy needs a quorum line, even if that is `quorum none`")
        if not parser.logs:
            raise RefusedError("a policy needs a log line, with the key that `ledger key show --log` prints")
        return cls(tuple(parser.logs), tuple(parser.witnesses), parser.quorum)


class _Parser:
    def __init__(self) -> None:
        self.logs: list[VerifierKey] = []
        self.witnesses: list[VerifierKey] = []
        self.quorum: Quorum | None = None
        self._named: dict[str, VerifierKey | Quorum] = {}
        self._grouped: set[str] = set()

    def read(self, line: str) -> None:
        if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", line):
            raise RefusedError("it holds a control character; save the policy as plain UTF-8 text")
        if len(self.logs) + len(self._named) > MAX_POLICY_ITEMS:
            raise RefusedError(f"a policy may define {MAX_POLICY_ITEMS} logs, witnesses and groups at most")
        match re.findall(r"[^ \t]+", line):
            case []:
                pass
            case [comment, *_] if comment.startswith("#"):
                pass
            case [word, *_] if word == UNCHECKED:
                raise RefusedError(
                    f"its key was copied from the ledger. Compare it with its owner's, and then delete `{UNCHECKED}`"
                )
            case ["log", key] | ["log", key, _]:
                _add_once(self.logs, parse_any_key(key))
            case ["witness", name, key] | ["witness", name, key, _]:
                self._define(name, _add_once(self.witnesses, parse_any_key(key, COSIGNER)))
            case ["group", name, threshold, *members] if members:
                self._define(name, self._group(threshold, members))
            case ["quorum", name] if self.quorum is None:
                self.quorum = Quorum() if name == "none" else Quorum(1, (self._find(name),))
            case _:
                raise RefusedError(
                    "expected `log KEY`, `witness NAME KEY`, `group NAME COUNT MEMBER...`, or one `quorum NAME`"
                )

    def _define(self, name: str, item: VerifierKey | Quorum) -> None:
        if name == "none" or name in self._named:
            raise RefusedError(f"the name {quoted(name)} is taken")
        self._named[name] = item

    def _find(self, name: str) -> VerifierKey | Quorum:
        if name not in self._named:
            raise RefusedError(f"no earlier line defines {quoted(name)}")
        return self._named[name]

    def _group(self, threshold: str, members: list[str]) -> Quorum:
        counts = {str(count): count for count in range(1, len(members) + 1)} | {"any": 1, "all": len(members)}
        if threshold not in counts:
            raise RefusedError(f"a group's threshold is any, all, or a number from 1 to {len(members)}")
        for name in members:
            if name in self._grouped:
                raise RefusedError(f"{quoted(name)} is already in a group, and may count only once")
            self._grouped.add(name)
        return Quorum(counts[threshold], tuple(map(self._find, members)))


def _add_once(keys: list[VerifierKey], key: VerifierKey) -> VerifierKey:
    if any(other.key == key.key for other in keys):
        raise RefusedError("an earlier line has the same public key")
    keys.append(key)
    return key
