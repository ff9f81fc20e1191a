"""One call to a witness or a timestamp authority."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from ledger.entries.anchors import MAX_TOKEN_BYTES
from ledger.errors import ForkError, UnavailableError, VerificationError
from ledger.fetching import fetch, new_pool, retry_after
from ledger.times import SECOND, show_duration
from ledger.tlog.checkpoint import Checkpoint, origin_hash
from ledger.tlog.cosignature import cosigned_at
from ledger.tlog.note import Note, VerifierKey
from ledger.tlog.proofs import CosignRequest
from ledger.urls import without_secrets

_TRIES = 3
_USUAL_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 30, 3600
_SPARE_LINES, _SPARE_LINE_BYTES = 2, 8000
_UNKNOWN_LOG = (
    "it does not know this ledger. Send its owner the key that `ledger key show --log` prints, "
    "for `ledger witness init --log KEY` or, with litewitness, `witnessctl add-log` and `add-key`"
)


class BusyError(UnavailableError):
    """A peer has asked not to be called for so many `seconds`."""

    def __init__(self, status: int, seconds: float) -> None:
        pause = show_duration(round(seconds * SECOND))
        super().__init__(f"it answered with HTTP status {status}, and is left alone for {pause}")
        self.seconds = seconds


class Cosignature(NamedTuple):
    lines: bytes
    instant: int


def cosignature(
    url: str,
    witness: VerifierKey,
    checkpoint: Checkpoint,
    old_size: int,
    prove: Callable[[int], Sequence[bytes]],
    wait: float,
) -> Cosignature:
    """Ask a witness to cosign a checkpoint, and return its checked cosignature.

    It asks from `old_size`, and then from any size that the witness says it knows. `prove` returns the consistency
    proof from a size. Raises ForkError if the witness knows another or a longer history, VerificationError if its
    answer is false, and UnavailableError if it gives no cosignature.
    """
    for _ in range(_TRIES):
        request = CosignRequest(old_size, prove(old_size), checkpoint.note)
        status, answer = _post(_endpoint(url), request.encode(), "text/plain", wait)
        if status == 200:
            return _read_cosignature(answer, witness, checkpoint)
        known = int(answer) if status == 409 and re.fullmatch(rb"[0-9]{1,18}\n", answer) else None
        if known is not None and known > checkpoint.size:
            raise ForkError(f"it has cosigned {known:,} entries, so this file may be a restored backup")
        # Earlier editions of the protocol answer 409, and not 422, to another root of the same size. Some witnesses
        # then repeat the size, and some send nothing.
        is_other_root = status == 409 and not answer and old_size == checkpoint.size
        if status == 422 or known == old_size or is_other_root:
            raise ForkError("it has cosigned another history of this ledger")
        if known is None:
            raise UnavailableError(_refusal(status, answer))
        old_size = known
    raise UnavailableError("it keeps naming another size")


def newest_cosigned(url: str, witness: VerifierKey, log: VerifierKey, wait: float) -> tuple[Checkpoint, Cosignature]:
    """Return the checkpoint of a log that a witness shows to monitors, with its checked cosignature."""
    with new_pool(wait) as pool:
        note = fetch(pool, "GET", _endpoint(url, f"{origin_hash(log)}/checkpoint"), None, {}, MAX_TOKEN_BYTES).body
    checkpoint = Checkpoint.open(note, log).signed_only_by(log)
    return checkpoint, _read_cosignature(note.rpartition(b"\n\n")[2], witness, checkpoint)


def token(url: str, roots_pem: str, checkpoint: Checkpoint, wait: float) -> bytes:
    """Ask an authority to timestamp a checkpoint, and return its checked RFC 3161 response.

    Raises VerificationError if the response is false or a lasting refusal, and UnavailableError on other failures.
    """
    from ledger.trust import timestamps  # slow to import

    request, nonce = timestamps.request_for(checkpoint.text)
    status, answer = _post(url, request, "application/timestamp-query", wait)
    if status != 200:
        raise UnavailableError(f"it answered with HTTP status {status}")
    if rejection := timestamps.rejection_in(answer):
        sort = UnavailableError if rejection.is_temporary else VerificationError
        raise sort(f"it rejected the request: {without_secrets(rejection.reason, url)[:300]}")
    timestamps.stamped_at(answer, checkpoint.text, timestamps.parse_roots(roots_pem.encode()), nonce)
    return answer


def _endpoint(url: str, name: str = "add-checkpoint") -> str:
    """Return an address at a witness, given either its prefix or that of `add-checkpoint`."""
    parts = urlsplit(url)
    prefix = parts.path.rstrip("/").removesuffix("/add-checkpoint")
    return parts._replace(path=f"{prefix}/{name}", fragment="").geturl()


def _refusal(status: int, answer: bytes) -> str:
    # The protocol keeps 403 for a wrong key, but litewitness also gives it for an unknown log.
    if status == 404 or (status == 403 and answer.strip() == b"unknown log"):
        return _UNKNOWN_LOG
    if status == 403:
        return (
            "it refused this ledger with HTTP status 403. It does not know the ledger, knows its name under another "
            "key, or takes no requests at this URL. Send its owner the key that `ledger key show --log` prints"
        )
    if status == 412:
        return "it mirrors this ledger, and cosigns only entries that it holds; see `ledger mirror add`"
    return f"it answered with HTTP status {status}"


def _read_cosignature(answer: bytes, witness: VerifierKey, checkpoint: Checkpoint) -> Cosignature:
    """Keep the known key's line, and a few more under its name, which may be of key types that we cannot check."""
    note = Note.parse(f"{checkpoint.text}\n".encode() + answer)
    if note.text != checkpoint.text or cosigned_at(note, witness) is None:
        raise VerificationError("its answer has no cosignature by its key")
    known: list[bytes] = []
    spare: list[bytes] = []
    # A witness may have the log's name, and a false line by the log's key would void the whole anchor.
    by_the_log = {(name, signature[:4]) for name, signature in Note.parse(checkpoint.note).signatures}
    for line, (name, signature) in zip(answer.splitlines(keepends=True), note.signatures, strict=True):
        if name != witness.name or (name, signature[:4]) in by_the_log:
            continue
        if signature.startswith(witness.key_id):
            known.append(line)
        elif len(line) <= _SPARE_LINE_BYTES:
            spare.append(line)
    if not known:
        raise VerificationError("its key has the log's own name and id")
    if (instant := cosigned_at(Note.parse(f"{checkpoint.text}\n".encode() + known[0]), witness)) is None:
        raise VerificationError("its first cosignature by its key is false")
    return Cosignature(b"".join(known[:1] + spare[:_SPARE_LINES]), instant)


def _post(url: str, body: bytes, content_type: str, wait: float) -> tuple[int, bytes]:
    with new_pool(wait) as pool:
        status, headers, answer = fetch(pool, "POST", url, body, {"Content-Type": content_type}, MAX_TOKEN_BYTES)
    pause = retry_after(headers)
    if status == 429 or (status == 503 and pause is not None):
        raise BusyError(status, _USUAL_PAUSE_SECONDS if pause is None else min(max(pause, 1), _LONGEST_PAUSE_SECONDS))
    return status, answer
