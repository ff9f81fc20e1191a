"""An operator who holds every key, and writes whatever they like.

Bodies, signatures, hashes and checkpoints are made from docs/format.md, not by the code under test.
Keys and times are fixed, so every run tests the same bytes.
"""

import json
import sqlite3
import struct
from base64 import b64decode, b64encode
from contextlib import closing, suppress
from datetime import datetime
from functools import cache
from hashlib import sha256
from importlib.resources import files
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import NamedTuple

import rfc8785
from click.testing import CliRunner
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from ledger.cli.group import main
from ledger.entries.admission import admit, parse_body
from ledger.entries.members import Genesis
from ledger.entries.state import State
from ledger.errors import RefusedError
from ledger.keys import Keyring
from ledger.store.writer import Submission, Writer, found
from ledger.times import HOUR, show_hour
from ledger.tlog import canonical
from ledger.tlog.leaf import Leaf
from ledger.tlog.note import VerifierKey
from support.desk import FIRST_ORIGIN, HORIZONS, START, Desk, random_walk

ORIGIN = "example.com/btc"
NOW = START + 10_000  # the hour on the log's clock
ORIGINS = 300  # three pages of attempts
CLOSES = random_walk(800)


@cache
def private(name):
    return Ed25519PrivateKey.from_private_bytes(sha256(name.encode()).digest())


def public(name):
    return private(name).public_key().public_bytes_raw()


def base64(data):
    return b64encode(data).decode()


def digest(data):
    return sha256(data).hexdigest()


def doubles(*numbers):
    return base64(struct.pack(f"<{len(numbers)}d", *numbers))


def _key_id(origin, log):
    return sha256(origin.encode() + b"\n\x01" + public(log)).digest()[:4]


def verifier(origin=ORIGIN, log="log"):
    return "+".join([origin, _key_id(origin, log).hex(), base64(b"\x01" + public(log))])


def witness(name, key=None):
    typed = b"\x04" + (key or public(name))
    return "+".join([name, sha256(name.encode() + b"\n" + typed).digest()[:4].hex(), base64(typed)])


class Signed(NamedTuple):
    kind: str
    body: bytes
    author: bytes
    signature: bytes
    time: int = NOW * HOUR
    format: int = 1


def sign(kind, body, by="founder", origin=ORIGIN, log="log", version=1):
    """Sign a body, given as bytes or as a value to spell canonically. `by` is a key, or its name."""
    body = body if isinstance(body, bytes) else rfc8785.dumps(body)
    key = private(by) if isinstance(by, str) else by
    message = f"prospective-ledger entry v{version}\n{verifier(origin, log)}\n{kind}\n{digest(body)}\n"
    return Signed(kind, body, key.public_key().public_bytes_raw(), key.sign(message.encode()), format=version)


def genesis(by="founder", **fields):
    body = {"origin": ORIGIN, "log_key": base64(public("log")), "founder": "founder"}
    return sign("genesis", body | fields, by)


def member(name, *roles, key=None, by="founder"):
    return sign("member", {"name": name, "key": base64(key or public(name)), "roles": roles}, by)


def key_change(name, new=None, old=None, by=None):
    """`new` is a public key or its name. The member signs with their first key, unless `by` says otherwise."""
    body = {"member": name, "old_key": base64(public(old or name))}
    if new:
        body["new_key"] = base64(public(new) if isinstance(new, str) else new)
    return sign("key", body, by or name)


def model(name, by="founder", **fields):
    return sign("model", {"name": name, **fields}, by)


def outcomes(hour, *closes, by="founder", **fields):
    body = {"series": "btcusd", "first_close": show_hour(hour), "closes": doubles(*closes)}
    return sign("outcomes", body | fields, by)


def compact(document):
    return json.dumps(document, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def hashed(document):
    rest = {name: value for name, value in document.items() if name != "protocol_sha256"}
    return rest | {"protocol_sha256": digest(compact(rest).encode(errors="surrogatepass"))}


def document(version="2", **changes):
    """The starting protocol with few replicates. Each change sets a field of its name, however deep."""
    changes = {"protocol_version": version, "replicates": 500} | changes
    return hashed(
        json.loads(
            (files("ledger.study") / "starting_protocol.json").read_bytes(),
            object_hook=lambda fields: {name: changes.get(name, value) for name, value in fields.items()},
        )
    )


def document_2(without=(), **changes):
    """Likewise under schema version 2, and without the optional parts of the names given."""
    whole = document(schema_version=2, **changes)
    for holder, name in product((whole, whole["estimands"], whole["estimands"]["comparisons"]), without):
        holder.pop(name, None)
    return hashed(whole)


def protocol(content, by="founder"):
    if isinstance(content, str):
        return sign("protocol", {"document": content}, by)
    return sign("protocol", {"document": compact(content)}, by, version=2 if content["schema_version"] == 2 else 1)


PROTOCOL = document("1")
MODELS = {
    "old": model("old"),
    "new": model("new", description="Größer", selection_data_through=START * HOUR),
    "theirs": model("theirs", by="rival"),
}
RULES = {
    "horizon_regression_limit": 0.05,
    "direction_limit": 0.02,
    "direction_deadband": 1e-6,
    "failure_rate_margin": 0,
    "purge_hours": 16,
    "embargo_hours": 24,
    "fold_origins": 720,
    "max_missing_outcomes": 0.02,
    "max_unusable": 0.05,
}


def _family(candidates, under):
    strata = ["all", "regime:range", "regime:trending", "regime:high_volatility"]
    strata += ["volatility:low", "volatility:mid", "volatility:high"]
    endpoints = ["point", "direction", "winkler", "pinball_0.1", "pinball_0.5", "pinball_0.9", "coverage"]
    endpoints = endpoints if "interval" in under["estimands"] else endpoints[:2]
    cells = [("primary", None), *product(endpoints, map(int, under["horizons_hours"]))]
    comparators = under["estimands"]["comparisons"]["required"]
    return [[*group, *cell] for group in product(candidates, comparators, strata) for cell in cells]


def _hour(text):
    return int(datetime.fromisoformat(text).timestamp()) // 3600


def study(name="second", under=PROTOCOL, origins=ORIGINS, by="founder", stated=None, **fields):
    """A study whose digests follow from its plan and the sample ledger, unless `stated` overrides them."""
    longest = int(max(under["horizons_hours"]))
    plan = {
        "name": name,
        "protocol_sha256": under["protocol_sha256"],
        "phase": "backtest",
        "series": "btcusd",
        "history_from": show_hour(START),
        "first_origin": show_hour(FIRST_ORIGIN),
        "last_origin": show_hour(FIRST_ORIGIN + origins - 1),
        "champion": "old",
        "candidates": ["new", "theirs"],
        "cutoff": show_hour(FIRST_ORIGIN + origins - 1 + longest),
        "grace_minutes": 5,
        "sealed": False,
        "witnesses": [],
        "quorum": 0,
        "exploratory": False,
        "rules": RULES,
    } | fields
    through = min(max(CLOSES), _hour(plan["last_origin"]) + longest)
    hours = [hour for hour in range(_hour(plan["history_from"]), through + 1) if hour in CLOSES]
    family = _family(plan["candidates"], under)
    models = [MODELS[each] for each in (plan["champion"], *plan["candidates"]) if each in MODELS]
    body = {
        "plan": plan,
        "method": "moving-block/v1",
        "family_sha256": digest(compact(family).encode()),
        "models_sha256": [digest(each.body) for each in models],
        "prices_through": show_hour(through),
        "prices_sha256": digest(b"".join(struct.pack("<qd", hour * 3600, CLOSES[hour]) for hour in hours)),
    }
    return sign("study", body | (stated or {}), by, version=2 if plan["phase"] == "holdout" else 1)


TRIAL = study("trial")


def attempts(marks="v", offset=10, model="new", **fields):
    """One model's marks, from the origin that lies `offset` hours after the first."""
    values = doubles(*[40_000, 39_000, 40_000, 41_000] * marks.count("v"))
    first_origin = show_hour(FIRST_ORIGIN + offset)
    return {"model": model, "first_origin": first_origin, "marks": marks, "values": values} | fields


def forecasts(*items, by="founder", **fields):
    body = {"study": "trial", "study_sha256": digest(TRIAL.body), "attempts": items}
    return sign("forecasts", body | fields, by)


CUTOFF = (NOW + 1 + max(HORIZONS)) * HOUR


def shadow(*witnesses, **fields):
    """The sealed study `live`, whose one origin is an hour ahead of the log's clock."""
    origin = show_hour(NOW + 1)
    plan = {"phase": "shadow", "first_origin": origin, "last_origin": origin, "cutoff": show_hour(CUTOFF // HOUR)}
    return study("live", **plan | {"sealed": True, "witnesses": [*map(witness, witnesses)]} | fields)


SHADOW = shadow("w1", "w2", "w3", quorum=2)
IN_SHADOW = {"study": "live", "study_sha256": digest(SHADOW.body)}


def sealed(marks="v", model="new", key=None, **fields):
    """One model's marks in SHADOW. The key is named after the model, unless `key` names another."""
    item, secret = attempts(marks, NOW + 1 - FIRST_ORIGIN, model), public(key or model)
    place = ["prospective-ledger seal v1", verifier(), digest(SHADOW.body), model, NOW + 1, marks]
    nonce, context = sha256(marks.encode()).digest()[:12], "".join(f"{line}\n" for line in place).encode()
    values = nonce + ChaCha20Poly1305(secret).encrypt(nonce, b64decode(item["values"]), context)
    return item | {"values": base64(values), "key_sha256": digest(secret)} | fields


def reveal(*models, key=None, by="founder", time=CUTOFF, **fields):
    openings = [{"model": model, "key": base64(key or public(model))} for model in models]
    return sign("reveal", IN_SHADOW | {"openings": openings} | fields, by)._replace(time=time)


def _about(kind, of, by, time, **fields):
    named = {"study": json.loads(of.body)["plan"]["name"], "study_sha256": digest(of.body)}
    return sign(kind, named | fields, by, version=2)._replace(time=time)


def look(of=SHADOW, by="founder", time=NOW * HOUR, **fields):
    return _about("look", of, by, time, **{"number": 0, "reason": "curious"} | fields)


def withdrawal(of=TRIAL, by="founder", time=NOW * HOUR, **fields):
    return _about("withdrawal", of, by, time, **{"reason": "broken"} | fields)


def results(*candidates, finding="blocked", disposition="blocked"):
    return [{"candidate": name, "finding": finding, "disposition": disposition} for name in candidates]


def verdict(size, of=TRIAL, by="founder", time=NOW * HOUR, **fields):
    """By default a true one, because no study here has enough forecasts."""
    claims = {"method": "moving-block/v1", "evidence": "exploratory", "results": results("new", "theirs")}
    return _about("verdict", of, by, time, size=size, **claims | fields)


def review(of=TRIAL, by="founder", time=NOW * HOUR, **fields):
    decision = {"number": 0, "candidate": "new", "decision": "reject", "reason": "no gain"}
    return _about("review", of, by, time, **decision | fields)


# Every kind of entry, and every sort of state row, that a backtest of format 1 has.
SAMPLE = (
    genesis(),
    member("rival", "oracle", "team"),
    protocol(PROTOCOL),
    *MODELS.values(),
    outcomes(START, *CLOSES.values()),
    outcomes(START + 1, 123.0),
    TRIAL,
    forecasts(attempts("vfa.v", 0, reason=[None, "down", "unsure", None]), attempts("vvvv", 0, "old")),
)


@cache
def _sample_file():
    with TemporaryDirectory() as folder:
        desk = Desk(folder)
        founding = Genesis(ORIGIN, public("log"), "founder")
        found(desk.path, founding, private("founder"), private("log"), NOW * HOUR)
        append(desk, *SAMPLE[1:])
        return desk.path.read_bytes()


def restock(desk):
    """Put back the ledger of SAMPLE, as the real writer made it, and forget any other history."""
    for memory in desk.home.glob("*.db*"):
        memory.unlink()
    for suffix in ("-wal", "-shm"):
        Path(f"{desk.path}{suffix}").unlink(missing_ok=True)
    desk.path.write_bytes(_sample_file())


def stocked(desk):
    """Give an empty desk the ledger of SAMPLE, and the keys to write to it."""
    restock(desk)
    keyring = Keyring(desk.home)
    keyring.save(private("log"), keyring.log_path(public("log")))
    keyring.save(private("founder"), keyring.member_path("default"))
    keyring.save(private("sealing"), keyring.sealing_path)
    return desk


def append(desk, *entries):
    """Offer each entry to the real writer, in a transaction of its own."""
    with closing(Writer(desk.path, lambda log: private("log"))) as writer:
        for kind, body, author, signature, time, version in entries:
            with writer.transaction() as (snapshot, tip):
                tip.append(snapshot, Submission(kind, body, digest(body), author, signature, version), time)


def note(size, root, origin=ORIGIN, log="log", extension=""):
    text = f"{origin}\n{size}\n{base64(root)}\n{extension}"
    return f"{text}\n— {origin} {base64(_key_id(origin, log) + private(log).sign(text.encode()))}\n"


def _chained(entries, spell=rfc8785.dumps):
    """The leaves, and a function that gives the hash of any run of them."""

    @cache
    def tree(start, stop):
        if stop - start == 1:
            return sha256(b"\x00" + leaves[start]).digest()
        middle = start + 2 ** ((stop - start - 1).bit_length() - 1)
        return sha256(b"\x01" + tree(start, middle) + tree(middle, stop)).digest()

    leaves = []
    for index, entry in enumerate(entries):
        leaf = {
            "format": entry.format,
            "index": index,
            "previous": tree(index - 1, index).hex() if index else "0" * 64,
            "time": entry.time,
            "kind": entry.kind,
            "author": base64(entry.author),
            "body_sha256": digest(entry.body),
            "signature": base64(entry.signature),
        }
        leaves.append(spell(leaf))
    return leaves, tree


def note_of(entries, **options):
    return note(len(entries), _chained(entries)[1](0, len(entries)), **options)


def cosignature(signed, name, seconds=NOW * 3600):
    """The line that a witness would add to a note."""
    text = signed.partition("\n\n")[0] + "\n"
    signature = private(name).sign(f"cosignature/v1\ntime {seconds}\n{text}".encode())
    key_id = bytes.fromhex(witness(name).split("+")[1])
    return f"— {name} {base64(key_id + struct.pack('>Q', seconds) + signature)}\n"


def anchor(entries, *names, signed=None, lines="", by="log", **fields):
    """The anchor that follows `entries`, cosigned by the witnesses of these names."""
    signed = signed or note_of(entries)
    cosigned = signed + "".join(cosignature(signed, name) for name in names) + lines
    body = {"position": len(entries), "size": len(entries), "note": cosigned}
    return sign("anchor", body | ({"witnesses": [*map(witness, names)]} if names else {}) | fields, by)


def forge(desk, entries, spell=rfc8785.dumps):
    """Replace the log, making its chain, hashes, state and checkpoint agree. `spell` writes each leaf."""
    (leaves, tree), rows, state = _chained(entries, spell), [], State()
    so_far = SimpleNamespace(log=VerifierKey(ORIGIN, public("log")), root_at=lambda size: tree(0, size))
    so_far.time_at = lambda position: json.loads(leaves[position])["time"]
    for index, (leaf, entry) in enumerate(zip(leaves, entries, strict=True)):
        size = index + 1
        widths = [2**level for level in range(size.bit_length()) if size % 2**level == 0]
        rows.append((index, b"".join(tree(size - width, size) for width in widths), leaf, entry.body))
        with suppress(RefusedError):  # only the state comes from the code under test
            admit(state, parsed := canonical.decode(leaf, Leaf), parse_body(parsed, entry.body), entry.body, so_far)
    restock(desk)
    with editing(desk) as database, database:
        database.executescript("BEGIN; DELETE FROM entries; DELETE FROM state;")
        database.executemany("INSERT INTO entries VALUES (?, ?, CAST(? AS TEXT), CAST(? AS TEXT))", rows)
        database.executemany("INSERT INTO state VALUES (?, ?)", state.changes.items())
        database.execute("UPDATE checkpoint SET note = ?", [note(len(rows), tree(0, len(rows)))])
        database.execute(f"PRAGMA user_version = {2 if any(entry.format == 2 for entry in entries) else 1}")


def editing(desk):
    """A connection that commits each statement, with the triggers out of its way."""
    database = sqlite3.connect(desk.path, isolation_level=None)
    database.execute("PRAGMA synchronous = OFF")
    for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
        database.execute(f"DROP TRIGGER {name}")
    return closing(database)


def rebuilt(position, options=""):
    """SQL that gives the entries a table whose `position` is declared otherwise."""
    return (
        "ALTER TABLE entries RENAME TO old;"
        f"CREATE TABLE entries (position {position}, hashes BLOB, leaf TEXT, body TEXT) {options};"
        "INSERT INTO entries SELECT * FROM old; DROP TABLE old;"
    )


def contents(desk):
    """Every stored value, with its SQLite type."""
    with closing(sqlite3.connect(desk.path)) as database:
        database.text_factory = lambda text: ("text", text)
        tables = ("entries", "checkpoint", "state")
        return {table: database.execute(f"SELECT * FROM {table} NOT INDEXED").fetchall() for table in tables}


def outcome(desk, *args):
    """Run a command that may end in any way but a traceback."""
    return CliRunner().invoke(main, [*map(str, args)], env=desk.env, catch_exceptions=False)


def fault(desk, *options):
    """What a failing `ledger verify` says."""
    return desk.run("verify", *options, code=1).stderr.removeprefix("Verification FAILED: ")
