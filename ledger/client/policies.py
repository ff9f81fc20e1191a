"""Writing a trust policy from the ledger's own keys, for a reader to check against their owners'."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ledger.client.access import Access
from ledger.entries.anchors import anchored_size
from ledger.entries.replacements import quorum_in_force
from ledger.entries.studies import design_of
from ledger.errors import VerificationError
from ledger.files import write_new
from ledger.tlog.note import VerifierKey, parse_witness_key
from ledger.tlog.policy import UNCHECKED, Quorum, majority_of

_HEADING = (
    "These keys were copied from the ledger, and a forged ledger would name keys of its own. Get each one from its "
    "owner, by a way that the ledger's operator does not control. If it is the same, and you believe that owner, "
    f'delete the word "{UNCHECKED}" before it. To leave a witness out, delete its line and its name in the group.'
)


@dataclass(frozen=True)
class PolicyKey:
    """A key in a written policy, and whom to `ask` for it unless it `is_checked`."""

    key: str
    ask: str
    is_checked: bool


def write_policy(access: Access, path: Path, study: str | None, checked: Iterable[str]) -> list[PolicyKey]:
    log, quorum = access.log, _quorum(access, study)
    names = [f"w{number}" for number, _ in enumerate(quorum.witnesses, 1)]
    owners = {log.text: ("log", "the ledger's operator, who prints it with `ledger key show --log`")}
    for name, each in zip(names, quorum.witnesses, strict=True):
        owners[each.text] = (f"witness {name}", f"whoever runs {each.name}, who prints it with `ledger witness init`")
    given = {text.strip() for text in checked}
    if unknown := given - owners.keys():
        name = _parsed(min(unknown)).name
        raise VerificationError(f"the key that you were given for {name} is not one of these: {' '.join(owners)}")
    lines = [f"# {line}" for line in textwrap.wrap(_HEADING, 78)] if owners.keys() - given else []
    for key, (start, owner) in owners.items():
        if key in given:
            lines += ["", "# You gave this key as its owner's.", f"{start} {key}"]
        else:
            lines += ["", f"# Ask {owner}.", f"{UNCHECKED} {start} {key}"]
    if names:
        lines += ["", f"group enough {quorum.threshold} {' '.join(names)}", "quorum enough"]
    else:
        lines += ["", "# There is no witness, so nothing rules out a second history.", "quorum none"]
    write_new(path, "\n".join(lines).lstrip().encode() + b"\n")
    return [PolicyKey(key, owner, key in given) for key, (_, owner) in owners.items()]


def _parsed(text: str) -> VerifierKey:
    """Parse a log's key or a witness's, so that one which was badly copied is not called false."""
    is_a_logs = text.split("+", 2)[-1].startswith("A")  # how base64 spells its first byte
    return VerifierKey.parse(text) if is_a_logs else parse_witness_key(text)


def _quorum(access: Access, study: str | None) -> Quorum:
    """Return a study's quorum, or a majority of the witnesses in use. A copy knows only who cosigned last."""
    in_use = access.usual_witnesses
    with access.view() as view:
        if study is not None:
            return quorum_in_force(view.state, design_of(view.state, study))
        sizes = {key: anchored_size(view.state, key) for key in view.state.names("anchored/") if key}
    keys = in_use or [key for key, size in sizes.items() if size == max(sizes.values())]
    return Quorum(majority_of(len(keys)), tuple(map(parse_witness_key, keys)))
