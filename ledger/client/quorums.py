"""What a referee should know of a study's witnesses, and the draft of their replacement."""

from collections.abc import Collection, Mapping, Sequence

from ledger.client.drafts import Draft, Signing, View
from ledger.entries.anchors import anchored_size
from ledger.entries.design import Design
from ledger.entries.replacements import REPLACEMENTS, Replacement, check_replaceable, quorum_needed, quorums_of
from ledger.entries.state import State
from ledger.entries.studies import STUDIES, design_of
from ledger.errors import RefusedError
from ledger.times import DAY, SECOND, show_duration
from ledger.tlog.note import VerifierKey, parse_witness_key
from ledger.tlog.policy import Quorum, majority_of
from ledger.wording import counted, listed, quoted

_RETRY_TAKES = 30 * SECOND  # a server's pause between tries, and the witnesses' answer


def loss_notes(quorum: Quorum) -> list[str]:
    """Return the sentence that says how many witnesses a study can lose, if it has any."""
    if not quorum.threshold:
        return []
    if spare := len(quorum.members) - quorum.threshold:
        return [
            f"Its quorum, {quorum.describe()}, survives the loss of {counted(spare, 'witness', 'witnesses')}. "
            "While the quorum lives, `ledger study replace-witness` replaces one that is lost."
        ]
    return [
        f"Its quorum, {quorum.describe()}, survives no loss. If one witness is lost, no later forecast can be proven, "
        "and it is too late to replace it. Three witnesses with a quorum of two survive the loss of one."
    ]


def rate_warnings(design: Design, rates: Mapping[str, int]) -> list[str]:
    """Return a warning if the quorum needs witnesses whose declared rate could make it miss a deadline."""
    quorum = design.quorum
    if quorum.is_met_by(key for key in quorum.witnesses if key.text not in rates):
        return []
    import numpy as np

    rounds = np.arange(len(design.schedule))
    deadlines = design.schedule.deadline(rounds)
    # A team forecasts once the round before has closed, and the last value that it may use has come.
    windows = deadlines - design.calendar.end(design.keys.last_known(rounds))
    between = np.diff(deadlines)
    window, rate = int(np.append(windows, between[between > 0]).min()), min(rates.values())
    if DAY // rate + _RETRY_TAKES <= window // 2:
        return []
    remedy = "Use witnesses that allow more requests, or a later deadline"
    if (room := window // 2 - _RETRY_TAKES) >= SECOND:
        remedy = f"Declare at least {-(-DAY // room):,} a day, or use a later deadline"
    return [
        f"At the declared {counted(rate, 'request')} a day, a commit may wait {show_duration(DAY // rate)} for its "
        f"witnesses, and a round leaves {show_duration(window)} to forecast and be cosigned. Forecasts that are "
        f"logged on time may then be unproven. {remedy}."
    ]


def draft_replacement(
    study: str,
    reason: str,
    remove: Sequence[str],
    add: Sequence[str],
    threshold: int | None,
    in_use: Collection[str],
    view: View,
    signing: Signing,
) -> Draft:
    """Draft a change of a study's witnesses. Each is given by its name or key, and `in_use` are the operator's."""
    state = view.state
    STUDIES.check_owner(state, study, signing.member)
    check_replaceable(design := design_of(state, study))
    quorums, logged = quorums_of(state, design), REPLACEMENTS.run(state, study)
    ever = [key for quorum in quorums for key in quorum.witnesses]
    gone = {key for name in remove for key in _named(name, ever, f"{study} has no witness")}
    usual, unknown = [*map(parse_witness_key, in_use)], "`ledger witness add` it first: the ledger uses no witness"
    new = [key for name in add for key in _named(name, usual, unknown)]
    members = tuple(dict.fromkeys([*(key for key in quorums[-1].witnesses if key not in gone), *new]))
    if threshold is None:
        threshold = max(min(quorums[-1].threshold, len(members)), majority_of(len(members)))
    quorum = Quorum(threshold, members)
    if logged and quorum == quorums[-1]:
        return Draft(logged[-1].entry)
    replacement = Replacement(study, design.sha256, len(logged), tuple(key.text for key in members), threshold, reason)
    _check_alive(state, quorum_needed(state, design), "The quorum in force must cosign its replacement")
    if threshold <= len(members):  # otherwise the rule says what is wrong
        _check_alive(state, quorum, "A new quorum that cannot be met would leave every later forecast unproven")
    return Draft(replacement, tuple(loss_notes(quorum)))


def _named(name: str, keys: Sequence[VerifierKey], problem: str) -> list[VerifierKey]:
    if found := [key for key in keys if name.strip() in (key.name, key.text)]:
        return found
    raise RefusedError(f"{problem} {quoted(name)}; there are: {listed(dict.fromkeys(key.name for key in keys))}")


def _check_alive(state: State, quorum: Quorum, why: str) -> None:
    behind = [key for key in quorum.witnesses if anchored_size(state, key.text) < anchored_size(state)]
    if not quorum.is_met_by(key for key in quorum.witnesses if key not in behind):
        names = listed(dict.fromkeys(key.name for key in behind))
        raise RefusedError(
            f"the newest anchor lacks {names}. {why}. Run `ledger anchor` once enough witnesses answer, and try again"
        )
