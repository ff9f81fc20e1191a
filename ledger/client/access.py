"""What a ledger in a file and one on a server have in common, and the result of a write to either."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from ledger import times
from ledger.client.drafts import Draft, Drafter, Signing, View
from ledger.entries.admission import rehearse
from ledger.entries.base import ANYONE, Body, Role
from ledger.entries.members import authorise, is_in_force
from ledger.entries.protocols import Protocol
from ledger.entries.state import State
from ledger.entries.studies import AnyStudy
from ledger.keys import DEFAULT_KEY, Keyring, PrivateKey, public_key
from ledger.progress import Progress, unwatched
from ledger.store.snapshot import Snapshot, snapshot_of
from ledger.tlog.note import VerifierKey
from ledger.trust.beliefs import Trust
from ledger.trust.memory import Memory


@dataclass(frozen=True)
class Landed:
    """The durable entry that holds a write. If there is any `attention`, someone should act."""

    index: int
    time: int  # in microseconds since 1970, by the log's clock
    leaf_hash: bytes
    body: Body
    repeated: bool
    notes: tuple[str, ...] = ()
    attention: tuple[str, ...] = ()
    receipt: bytes | None = None
    receipt_path: Path | None = None
    public_key: str | None = None  # the new one, after `rotate_key`
    witnessed_at: int | None = None  # when the quorum that it needs cosigned it

    @property
    def kind(self) -> str:
        return self.body.kind

    @property
    def summary(self) -> str:
        return self.body.describe()

    @property
    def protocol_sha256(self) -> str | None:
        """The digest of the protocol, if the entry freezes one."""
        return self.body.terms.sha256 if isinstance(self.body, Protocol) else None

    @property
    def registered_study(self) -> str | None:
        """The name of the study, if the entry registers one."""
        return self.body.plan.name if isinstance(self.body, AnyStudy) else None

    @classmethod
    def at(cls, view: View, index: int, *, repeated: bool = True) -> "Landed":
        leaf_hash, (leaf, body) = view.proven_leaf_hash(index), view.entry(index)
        return cls(index, leaf.time, leaf_hash, body, repeated)

    def adding(self, notes: Iterable[str] = (), attention: Iterable[str] = ()) -> "Landed":
        return replace(self, notes=(*self.notes, *notes), attention=(*self.attention, *attention))


if TYPE_CHECKING:
    from ledger.client.replicas import ReplicaSource
    from ledger.trust.reader import Rereading, TrustedLog


class Access(ABC):
    def __init__(self, keyring: Keyring, key_name: str = DEFAULT_KEY) -> None:
        self.keyring, self.key_name = keyring, key_name
        self.seen = Memory.of_reader(keyring.home)
        self._accepted: PrivateKey | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.seen.close()

    @property
    @abstractmethod
    def exists(self) -> bool: ...

    @property
    @abstractmethod
    def usual_witnesses(self) -> tuple[str, ...]:
        """The public keys of the witnesses that the operator now uses."""

    @property
    def witness_rates(self) -> dict[str, int]:
        """The requests a day that the operator has declared, by the public key of each witness that has a rate."""
        return {}

    @abstractmethod
    def view(self, study: str | None = None, *, to_sign: bool = False) -> AbstractContextManager[View]:
        """The ledger as it now stands, without reading all of it. The arguments say what is about to be read."""

    @abstractmethod
    def file(self, progress: Progress = unwatched) -> Path:
        """A file on this machine that holds the whole log, as it now stands."""

    @abstractmethod
    def source(self) -> AbstractContextManager["ReplicaSource"]:
        """The log, for a replica to follow."""

    @abstractmethod
    def write(self, role: Role | None, drafter: Drafter, view: View | None = None) -> Landed:
        """Sign and append whatever is new in a request, durably, and have it cosigned. `view` is one just taken."""

    @abstractmethod
    def receipt(self, landed: Landed) -> bytes:
        """Return an entry's receipt. Repeating a write returns the same bytes, unless it has gained a cosignature."""

    @abstractmethod
    def anchor(self) -> Landed:
        """Have the newest entry that is not an anchor cosigned, if it is not."""

    @abstractmethod
    def forget(self) -> bool:
        """Forget the key and checkpoint that were seen here. Returns whether there were any."""

    @cached_property
    def log(self) -> VerifierKey:
        with self.view() as view:
            view.proven_leaf_hash(0)
            return view.log

    def key_in(self, state: State) -> PrivateKey:
        """The generation of the chosen key that this ledger accepts, or else the newest."""
        if not (self._accepted and is_in_force(state, public_key(self._accepted))):
            keys = self.keyring.member_keys(self.key_name)
            self._accepted = next((key for key in keys if is_in_force(state, public_key(key))), None)
        return self._accepted or next(self.keyring.member_keys(self.key_name))

    def member_in(self, state: State, role: Role | None) -> str:
        """Return the member whose key is the chosen one. Raises NotAllowedError unless it is in force with the role."""
        return authorise(state, public_key(self.key_in(state)), role)

    @property
    def key(self) -> PrivateKey:
        with self.view(to_sign=True) as view:
            return self.key_in(view.state)

    def snapshot(self) -> AbstractContextManager[Snapshot]:
        return snapshot_of(self.file())

    @contextmanager
    def state_if_any(self) -> Iterator[State]:
        """Yield the ledger's state, or an empty one if there is no ledger."""
        if not self.exists:
            yield State()
            return
        with self.view() as view:
            yield view.state

    def trusted_log(
        self,
        trust: Trust | None = None,
        progress: Progress = unwatched,
        *,
        full: bool = False,
        reread: "Rereading" = "first",
    ) -> AbstractContextManager["TrustedLog"]:
        """The whole log, verified and held open. Only the scorer can tell whether its verdicts are true."""
        from ledger.trust.reader import trusted_log  # which a commit does not need

        return trusted_log(self.file(progress), trust or Trust(), self.keyring.home, progress, full=full, reread=reread)

    def rehearse(self, *drafters: Drafter, study: str | None = None) -> Draft:
        """Put requests to their rules in turn, with no signing key and no effect. Returns the last one's draft."""
        with self.view(study) as view:
            for drafter in drafters:
                draft = drafter(view, Signing(ANYONE, now := times.now()))
                if isinstance(draft.content, Body):
                    rehearse(view.state, draft.content, view.checkpoint.size, now, view)
            return draft._replace(attention=(*draft.attention, *draft.timing(now, None)[1]))
