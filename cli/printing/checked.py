"""What `verify` found, as JSON and as a terminal shows it."""

from base64 import b64encode
from typing import TYPE_CHECKING

from ledger import Receipt
from ledger.times import show_instant
from ledger.wording import counted, listed

from .lives import print_replayed
from .terminal import field, fields

if TYPE_CHECKING:
    from ledger import ProvenForecasts, ProvenKeys
    from ledger.scoring import Verification

_MOST_RUNS = 20
_NOUNS = {"forecast": "forecast", "late": "late forecast", "failed": "declared failure", "abstained": "abstention"}


def ledger_facts(found: "Verification") -> dict[str, object]:
    facts = {name: value for name, value in vars(found).items() if name != "notes"}
    return facts | {"replayed": [life.name for life in found.replayed]}


def print_ledger(found: "Verification") -> None:
    kinds = listed(f"{number:,} {kind}" for kind, number in found.kinds.items())
    field("Verified", f"{counted(found.size, 'entry', 'entries')}: {kinds}")
    field("Ledger", found.key.partition("+")[0])
    field("Root", b64encode(found.root).decode())
    trusted = "Every signature, hash and admission rule, and every table of the file."
    if found.unchanged:
        trusted += (
            f" The first {found.unchanged:,} are byte for byte those that passed here before; --full redoes them."
        )
    field("Checked", trusted)
    print_replayed(found.replayed)
    extends = listed(f"{whose} of size {size:,}" for whose, size in found.extends.items())
    field("History", f"It extends {extends}." if found.extends else "There was no earlier checkpoint to hold it to.")
    who = "Your quorum" if found.identities == "log and witnesses" else "A witness that the log names"
    times = []
    if found.cosigned_size:
        times.append(f"{who} cosigned the first {found.cosigned_size:,} entries.")
    if found.tokens:
        times.append(f"{found.verified_tokens:,} of {found.tokens:,} timestamps verify under --tsa-roots.")
    field("Times", " ".join(times) or "They are the log's own word: nobody has cosigned or stamped it.")


def receipt_facts(receipt: Receipt, proven: "ProvenForecasts | None") -> dict[str, object]:
    return {
        "key": receipt.log.text,
        "leaf": receipt.leaf,
        "body": receipt.body,
        "forecasts": proven and {name: value for name, value in vars(proven).items() if name != "notes"},
        "cosigned": {witness.text: show_instant(instant) for witness, instant in receipt.cosigned.items()},
        "timestamped": receipt.stamped_at and show_instant(receipt.stamped_at),
    }


def print_receipt(receipt: Receipt) -> None:
    field("Receipt", f"Entry {receipt.leaf.index} is in the log: {receipt.leaf.kind} {receipt.summary}")
    field("Log key", receipt.log.text)
    field("Body hash", receipt.leaf.body_sha256)
    field("Logged", f"{show_instant(receipt.leaf.time)}, by the log's own clock")
    for witness, instant in receipt.cosigned.items():
        field("Cosigned", f"{show_instant(instant)} by {witness.name}")
    if receipt.tokens:
        field("Timestamped", show_instant(receipt.stamped_at) if receipt.stamped_at else "Not under --tsa-roots.")


def print_forecasts(proven: "ProvenForecasts") -> None:
    lines = [_keys_line(each) for each in proven.keys[:_MOST_RUNS]]
    if more := len(proven.keys) - len(lines):
        lines.append(f"And {more:,} more, which --json lists.")
    if proven.keys[0].horizons is None:
        lines.append("Their horizons, later origins and deadlines are known only with the study; pass --ledger.")
    if any(each.status == "failed" for each in proven.keys):
        lines.append("A later entry may have replaced a declared failure.")
    field("Study", proven.study)
    fields("Proves", lines)
    if match := proven.match:
        text = f"The file agrees with the receipt's {counted(match.rows, 'row')} of {listed(match.models)}."
        if match.earlier_rows:
            text += (
                f" Earlier entries hold its other {counted(match.earlier_rows, 'row')}, which this receipt does not."
            )
        field("Compared", text)
    else:
        field("Compared", f"No file was given as --forecasts.{' The values are sealed.' if proven.is_sealed else ''}")


def _keys_line(keys: "ProvenKeys") -> str:
    rows = f"{keys.model}: {counted(keys.rows, _NOUNS[keys.status])}"
    if keys.horizons is None:
        return f"{rows}, counted from the origin {keys.first_origin}"
    origins = f"each origin from {keys.first_origin} to {keys.last_origin}"
    if keys.first_origin == keys.last_origin:
        origins = f"the origin {keys.first_origin}"
    series = f" of {keys.series:,} series" if keys.series != 1 else ""
    ahead = f"{listed(keys.horizons)} h ahead" if keys.is_hourly else f"at horizons {listed(keys.horizons)}"
    return f"{rows}{series} at {origins}, {ahead}"
