"""Getting a ledger back after its disk has died, from its mirrors and any other copies.

Nothing is appended until the witnesses have said that they know no longer history, so a restore cannot fork them.
"""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ledger.client.arguments import is_url
from ledger.client.local import FileAccess
from ledger.client.mirror_client import MirrorClient
from ledger.client.mirrors import mirror_url, prefixed
from ledger.client.remote import ServerAccess
from ledger.client.replicas import FileSource, Replica, ReplicaSource
from ledger.client.static_files import StaticSource
from ledger.entries.anchors import Anchor
from ledger.errors import ForkError, LedgerError, NotFoundError, RefusedError, UnavailableError, VerificationError
from ledger.keys import PrivateKey
from ledger.progress import Progress
from ledger.store.snapshot import Snapshot, snapshot_of
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.note import VerifierKey, parse_witness_key
from ledger.trust.memory import check_held
from ledger.trust.receipts import anchors_holding
from ledger.urls import check_url
from ledger.witness import calls
from ledger.witness.anchoring import WAIT_SECONDS, Answers, ask_everyone, name_of_peer
from ledger.witness.peers import Peers
from ledger.wording import counted, listed

_ANSWER_SECONDS = 10  # a mirror that is asked only for what it holds has nothing to replay
_FIND_A_COPY = (
    "Nothing was appended. Run it again with a newer copy, such as a team's replica. If none exists, that witness is "
    "lost: `ledger witness remove` it, and run it again"
)


@dataclass(frozen=True)
class Restored:
    """A ledger that can be written to again.

    Of its `size` entries, `fetched` came from the copies. `recovered` cosignatures were in none of them, and came
    from the witnesses.
    """

    size: int
    fetched: int
    recovered: int
    notes: tuple[str, ...]
    attention: tuple[str, ...]


def restore(
    access: FileAccess, places: Sequence[str], witnesses: Mapping[str, str], log: str | None, progress: Progress
) -> Restored:
    named = Peers({parse_witness_key(key.strip()).text: check_url(url) for key, url in witnesses.items()})
    before, copies = _size(access.path), _Copies(access, log, progress)
    copies.gather(places)
    fetched = _size(access.path) - before
    with access.snapshot() as snapshot:
        peers = _peers(access, snapshot, named, copies.mirrors)
        kept = _kept_cosignatures(snapshot.log, peers)
        for answers in kept:
            access.signed.remember([snapshot.log.text], snapshot.log, answers.checkpoint)  # so that no write forks it
            whose = f"the checkpoint that {listed(witness.name for witness in answers.cosignatures)} cosigned"
            check_held(snapshot, answers.checkpoint.note, whose, _FIND_A_COPY)
    fresh = [_vouched(access, peers)] if peers.witnesses else []
    notes = [f"{peer}: {error}." for each in fresh for peer, error in _by_name(each).items()]
    attention = [*copies.missed, *(_forget_lost_entries(access) if fresh else ())]
    access.check_can_write()
    recovered = sum(len(each.cosignatures) for each in kept if _log_if_new(access, each))
    for answers in fresh:
        _log_if_new(access, answers)
    upload_notes, upload_attention = access.upload()
    return Restored(_size(access.path), fetched, recovered, (*notes, *upload_notes), (*attention, *upload_attention))


class _Copies:
    """Brings the ledger's file up to the longest of its copies."""

    def __init__(self, access: FileAccess, log: str | None, progress: Progress) -> None:
        self._access, self._log, self._progress = access, log or "", progress
        self._replica = Replica(access.path, access.keyring.home)
        self.mirrors: list[str] = []  # those that answered
        self.missed: list[str] = []

    def gather(self, places: Sequence[str]) -> None:
        for path in [each for each in places if not is_url(each)]:  # first, because a file says which log it is
            with prefixed(path), _on_disk(Path(path).expanduser()) as source:
                self._take(source)
        key_path = self._key_path()
        urls = [mirror_url(each) for each in places if is_url(each)] + Peers.load(key_path.with_suffix(".json")).mirrors
        failures, log_key = [], self._access.keyring.load(key_path)
        for url in dict.fromkeys(urls):
            try:
                with prefixed(url), self._at(url, log_key) as source:
                    self._take(source)
            except ForkError:
                raise
            except LedgerError as error:  # one dead or lying copy must not keep the others from being used
                failures.append(str(error))
        if not self._access.exists:
            if failures:
                raise UnavailableError(f"no copy could be read. {'. '.join(failures)}")
            raise RefusedError("LEDGER_HOME names no mirror; give a mirror's URL, or a copy of the ledger")
        self.missed = [f"A copy that may be newer was not read. {each}." for each in failures]
        with snapshot_of(self._access.path) as snapshot:
            self._replica.follow(FileSource(snapshot), self._progress)  # which verifies a file that gained nothing

    def _take(self, source: ReplicaSource) -> None:
        self._access.keyring.log_key(source.log)
        if source.checkpoint.size > _size(self._access.path):
            self._replica.follow(source, self._progress, recheck=False)
        else:
            with snapshot_of(self._access.path) as snapshot:
                check_held(snapshot, source.checkpoint.note, "that copy's checkpoint")

    def _key_path(self) -> Path:
        keyring = self._access.keyring
        if self._access.exists:
            keyring.log_key(self._access.log)
            return keyring.log_path(self._access.log.key)
        folder = keyring.log_path(b"").parent
        paths = sorted(path for path in folder.glob("*.key") if path.name.startswith(self._log))
        if not paths:
            raise RefusedError(f"restoring needs the log's key, which is not in {folder}; copy it from your backup")
        if paths[1:]:
            starts = listed(path.name[:12] for path in paths)
            raise RefusedError(f"{folder} has several logs' keys; choose one with --log: {starts}")
        return paths[0]

    @contextmanager
    def _at(self, url: str, log_key: PrivateKey) -> Iterator[ReplicaSource]:
        """Yield the mirror at a URL, or else the server or the plain files there."""
        with ExitStack() as stack:
            mirror = stack.enter_context(closing(MirrorClient(url, log_key, _ANSWER_SECONDS)))
            try:
                held = mirror.read_head()
            except NotFoundError as no_mirror:
                with prefixed(f"{no_mirror}. Nor is it a ledger's URL"):
                    source = stack.enter_context(stack.enter_context(ServerAccess(url, self._access.keyring)).source())
            else:
                if not held:
                    raise NotFoundError("it holds no entry yet")
                source = mirror
                self.mirrors.append(url)
            yield source


@contextmanager
def _on_disk(path: Path) -> Iterator[ReplicaSource]:
    if not path.exists():
        raise NotFoundError("there is no such file or folder")
    if path.is_dir():
        yield StaticSource.in_folder(path)
    else:
        with snapshot_of(path) as snapshot:
            yield FileSource(snapshot)


def _size(path: Path) -> int:
    if not path.exists():
        return 0
    with snapshot_of(path) as snapshot:
        return snapshot.size()


def _peers(access: FileAccess, snapshot: Snapshot, named: Peers, mirrors: list[str]) -> Peers:
    """Return the operator's peers. If their list was lost, it is made again from those that were named."""
    peers = access.peers.joined_by(named)
    if not access.peers_path.exists():
        peers.mirrors = mirrors
        newest = [body for _, body in snapshot.entries(snapshot.positions(Anchor.kind, 1))]
        cosigners = [key for anchor in newest if isinstance(anchor, Anchor) for key in anchor.witnesses]
        if cosigners and not named.witnesses:
            raise RefusedError(
                f"the list of witnesses is not at {access.peers_path}. Copy it from your backup, or give "
                f"--witness KEY URL for each. The last to cosign were: {', '.join(cosigners)}"
            )
    if peers != access.peers:
        peers.save(access.peers_path)
    return peers


def _kept_cosignatures(log: VerifierKey, peers: Peers) -> list[Answers]:
    """Return the newest cosignature that each witness has kept, by checkpoint."""
    by_text: dict[str, Answers] = {}

    def ask(witness: VerifierKey) -> tuple[Checkpoint, calls.Cosignature] | None:
        wait = peers.timeouts.get(witness.text, WAIT_SECONDS)
        with suppress(LedgerError):  # not every witness keeps one
            return calls.newest_cosigned(peers.witnesses[witness.text], witness, log, wait)
        return None

    with ThreadPoolExecutor(len(peers.witnesses) or 1) as pool:
        for witness, found in zip(peers.witness_keys, pool.map(ask, peers.witness_keys), strict=True):
            if found:
                checkpoint, cosignature = found
                by_text.setdefault(checkpoint.text, Answers(checkpoint)).cosignatures[witness] = cosignature
    return sorted(by_text.values(), key=lambda each: each.checkpoint.size)


def _vouched(access: FileAccess, peers: Peers) -> Answers:
    """Have the restored checkpoint cosigned. Raise unless most witnesses do so, and none knows of more."""
    witnesses, wait = peers.without(*peers.authorities), max([WAIT_SECONDS, *peers.timeouts.values()])
    answers = ask_everyone(access.snapshot, witnesses, witnesses.everyone, wait, access.upload)
    failures = _by_name(answers)
    for name, error in failures.items():
        if isinstance(error, ForkError):
            raise ForkError(f"{name}: {error}. {_FIND_A_COPY}")
    if not witnesses.usual_need.is_met(answers.cosigned, ()):
        said = "; ".join(f"{name}: {error}" for name, error in failures.items())
        raise UnavailableError(f"too few witnesses said that this copy is the newest, so nothing was appended ({said})")
    return answers


def _by_name(answers: Answers) -> dict[str, LedgerError]:
    return {name_of_peer(peer): error for peer, error in answers.failures.items()}


def _forget_lost_entries(access: FileAccess) -> list[str]:
    """Forget what this home signed or saw beyond the restored file. The witnesses have said that they never saw it."""
    if not (last := access.signed.recall(access.log.text)):
        return []
    with access.snapshot() as snapshot:
        with suppress(VerificationError):
            check_held(snapshot, last.note, "the last checkpoint signed here")
            return []
        lost = counted(max(Checkpoint.size_in(last.note) - snapshot.size(), 1), "entry", "entries")
    access.signed.forget(access.log.text)
    access.forget()
    return [
        f"No copy holds the last {lost} signed here, and no witness that answered had cosigned that far. Whoever saw "
        "that far must run `ledger forget`, and repeat any write that is missing."
    ]


def _log_if_new(access: FileAccess, answers: Answers) -> bool:
    """Log cosignatures as an anchor, unless one already proves as much about the same entries, as early."""
    with access.snapshot() as snapshot:
        newest = next(n for n in reversed(range(answers.checkpoint.size)) if snapshot.leaf(n).kind != Anchor.kind)
        for anchor in anchors_holding(snapshot, newest):
            if all(anchor.cosigned.get(witness, at + 1) <= at for witness, at in answers.cosigned.items()):
                return False
    access.append_anchor(answers.anchor)
    return True
