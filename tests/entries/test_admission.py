"""Every admission rule of format 1 in docs/format.md, put both to the writer and to the verifier."""

import json
import math
import re
from hashlib import sha512
from itertools import count

import pytest
from nacl import bindings as sodium

from ledger.entries import admission
from ledger.entries.members import Genesis
from ledger.errors import RefusedError
from ledger.store.writer import found
from ledger.times import END_OF_TIME, HOUR, show_hour
from support.desk import FIRST_ORIGIN, START
from support.forger import (
    CLOSES,
    CUTOFF,
    IN_SHADOW,
    MODELS,
    NOW,
    ORIGIN,
    ORIGINS,
    PROTOCOL,
    RULES,
    SAMPLE,
    SHADOW,
    anchor,
    append,
    attempts,
    base64,
    compact,
    contents,
    cosignature,
    digest,
    document,
    doubles,
    fault,
    forecasts,
    forge,
    genesis,
    hashed,
    key_change,
    member,
    model,
    note_of,
    outcomes,
    private,
    protocol,
    public,
    restock,
    reveal,
    sealed,
    shadow,
    sign,
    study,
    verifier,
    witness,
)

PRIME = 2**255 - 19
ORDER_TWO = (PRIME - 1).to_bytes(32, "little")


class MixedOrderKey:
    """A good key plus the point of order two. It makes signatures that libsodium accepts."""

    scalar = (12345).to_bytes(32, "little")

    def public_key(self):
        return self

    def public_bytes_raw(self):
        good = sodium.crypto_scalarmult_ed25519_base_noclamp(self.scalar)
        return sodium.crypto_core_ed25519_add(good, ORDER_TWO)

    def sign(self, message):
        for number in count(1):
            nonce = number.to_bytes(32, "little")
            point = sodium.crypto_scalarmult_ed25519_base_noclamp(nonce)
            hash_ = sha512(point + self.public_bytes_raw() + message).digest()
            challenge = sodium.crypto_core_ed25519_scalar_reduce(hash_)
            if challenge[0] % 2 == 0:  # an even multiple cancels the point of order two
                product = sodium.crypto_core_ed25519_scalar_mul(challenge, self.scalar)
                return point + sodium.crypto_core_ed25519_scalar_add(nonce, product)
        return None


class IdentityKey(MixedOrderKey):
    """Under this key, one signature satisfies the Ed25519 equation for every message."""

    def public_bytes_raw(self):
        return (1).to_bytes(32, "little")

    def sign(self, message):
        return self.public_bytes_raw() + bytes(32)


UNSAFE_KEYS = {
    "the identity": IdentityKey().public_bytes_raw(),
    "a key of order two": ORDER_TWO,
    "a key of order four": bytes(32),
    "a key of mixed order": MixedOrderKey().public_bytes_raw(),
    "a key off the curve": (2).to_bytes(32, "little"),
    "the identity spelled above the prime": (PRIME + 1).to_bytes(32, "little"),
}
ROLES = ("admin", "oracle", "referee", "team")
NEXT = max(CLOSES) + 1
ZEROS = "0" * 64
REQUIRED = PROTOCOL["estimands"]["comparisons"]["required"]
FALSE = "signature is false"
X = model("x")


def lacking(role):
    return member("eve", *(each for each in ROLES if each != role))


def with_high_s(entry):
    order = 2**252 + 27742317777372353535851937790883648493
    scalar = int.from_bytes(entry.signature[32:], "little") + order
    return entry._replace(signature=entry.signature[:32] + scalar.to_bytes(32, "little"))


def respelled(entry, old, new):
    assert old in entry.body
    return sign(entry.kind, entry.body.replace(old, new))


def with_protocol(origins=ORIGINS, **changes):
    changed = document(**changes)
    return protocol(changed), study(under=changed, origins=origins)


# Each attempt has the reason that it must be given, then its entries. Only the last of them is at fault.
FORGERIES = {
    "signing in another member's name": (FALSE, model("x", by="rival")._replace(author=public("founder"))),
    "signing with the log key in a member's name": (FALSE, model("x", by="log")._replace(author=X.author)),
    "signing as the log": ("not a member's", model("x", by="log")),
    "signing as a stranger": ("not a member's", model("x", by="eve")),
    "enrolling oneself": ("not a member's", member("eve", "admin", by="eve")),
    "a signature from a ledger of another name": (FALSE, sign("model", X.body, origin="other")),
    "a signature from a namesake ledger": (FALSE, sign("model", X.body, log="other")),
    "a signature for another kind": (FALSE, sign("member", X.body)._replace(kind="model")),
    "a signature for another format": (FALSE, sign("model", X.body, version=2)._replace(format=1)),
    "a signature for another body": (FALSE, model("y")._replace(body=X.body)),
    "a signature with an unreduced scalar": (FALSE, with_high_s(X)),
    "replaying the genesis": ("only the first entry", SAMPLE[0]),
    "replaying a member": ("and add one", SAMPLE[1]),
    "replaying a protocol": ("already frozen", SAMPLE[2]),
    "replaying a model": ("entry 3 already holds", SAMPLE[3]),
    "replaying closes": ("already logged", SAMPLE[6]),
    "replaying a revision": ("already logged", SAMPLE[7]),
    "replaying a study": ("entry 8 already holds", SAMPLE[8]),
    "replaying forecasts": ("The first stands", SAMPLE[9]),
    "replaying a declared failure": ("The first stands", *[forecasts(attempts("f"))] * 2),
    "refounding as a stranger": ("only the first entry", genesis("eve", founder="eve")),
    "enrolling without being an admin": ("admin role", lacking("admin"), member("x", "team", by="eve")),
    "freezing without being a referee": ("referee role", lacking("referee"), protocol(document(), "eve")),
    "a study without being a referee": ("referee role", lacking("referee"), study(by="eve")),
    "a model without being a team": ("team role", lacking("team"), model("x", by="eve")),
    "forecasts without being a team": ("team role", lacking("team"), forecasts(attempts(), by="eve")),
    "closes without being an oracle": ("oracle role", lacking("oracle"), outcomes(START, 1, series="x", by="eve")),
}
SPELLINGS = {
    "an unknown kind": ("no kind 'promotion'", sign("promotion", {})),
    "the body of another kind": ("malformed member", sign("member", X.body)),
    "an empty body": ("malformed model|is empty", sign("model", b"")),
    "white space": ("not canonical", sign("model", b'{"name": "x"}')),
    "a final line feed": ("not canonical", sign("model", X.body + b"\n")),
    "unsorted keys": ("not canonical", sign("model", b'{"name":"x","description":"y"}')),
    "a duplicate key": ("not canonical", sign("model", b'{"name":"y","name":"x"}')),
    "a needless escape": ("not canonical", sign("model", b'{"name":"\\u0078"}')),
    "a byte that is not UTF-8": ("malformed model", sign("model", b'{"description":"\xff","name":"x"}')),
    "a lone surrogate": ("malformed model", sign("model", b'{"description":"\\ud800","name":"x"}')),
    "an unknown field": ("unknown field", model("x", owner="rival")),
    "null for an absent field": ("not canonical", model("x", description=None)),
    "an empty list for an absent field": ("not canonical", forecasts(attempts(reason=[]))),
    "a padded number": ("not canonical", respelled(study(), b":0.05", b":0.050")),
    "NaN as a threshold": ("malformed study", respelled(study(), b":0.05", b":NaN")),
    "stray bits in base64": ("malformed outcomes", outcomes(NEXT, closes="AAAAAAAA8D9=")),
    "base64 without padding": ("malformed outcomes", outcomes(NEXT, closes="AAAAAAAA8D8")),
    "UTC as an offset": ("not canonical", respelled(outcomes(NEXT, 1), b'Z"', b'+00:00"')),
    "a digest in capitals": ("artifact_sha256", model("x", artifact_sha256="A" * 64)),
    "a digest with a line feed": ("artifact_sha256", model("x", artifact_sha256=ZEROS + "\n")),
}
MEMBERS = {
    **{f"enrolling {name}": ("not a safe", member("x", "team", key=key)) for name, key in UNSAFE_KEYS.items()},
    "enrolling a short key": (r"\$.key", member("x", "team", key=public("x")[:31])),
    "enrolling the log key": ("belongs to the log", member("x", "team", key=public("log"))),
    "enrolling a member's key again": ("belongs to rival", member("x", "team", key=public("rival"))),
    "taking over a member's name": ("has another key", member("rival", *ROLES, key=public("eve"))),
    "taking a role away": ("keep every role", member("rival", "team")),
    "trading a role for two": ("keep every role", member("rival", "admin", "referee", "team")),
    "a member without roles": (r"\$.roles", member("x")),
    "an unknown role": (r"\$.roles", member("x", "root")),
    "roles out of order": ("alphabetical", member("x", "team", "admin")),
    "a role twice": ("each once", member("x", "team", "team")),
    "a member named like the log": ("cannot name a member", member("the log itself", "team")),
}
PROTOCOLS = {
    "a protocol over 1 MiB": ("1 MiB", protocol(document(purpose="x" * 2**20))),
    "a protocol that is not JSON": ("not JSON", protocol("{")),
    "a protocol with a duplicate key": ("twice", protocol('{"issue":410,' + compact(document())[1:])),
    "a protocol with NaN": ("not a finite", protocol(document(practical_effect_floor=math.nan))),
    "a protocol with a number beyond doubles": ("not a finite", protocol(document(seed=10**309))),
    "a protocol outside the schema": ("alpha", protocol(document(alpha=0.5))),
    "a protocol with an added field": ("extra", protocol(hashed(document() | {"extra": 1}))),
    "a protocol with spacing": ("no spacing", protocol(json.dumps(document(), sort_keys=True))),
    "a protocol without its digest": (
        "must hold its digest",
        protocol({name: value for name, value in document().items() if name != "protocol_sha256"}),
    ),
    "editing a protocol under its digest": ("document's digest is", protocol(document() | {"purpose": "x"})),
    "changing a frozen version": ("already frozen", protocol(document("1", seed=2))),
    "an unknown comparator": ("comparator 'x'", protocol(document(required=[*REQUIRED, "x"]))),
    "a pool that selects from itself": ("pool baseline", protocol(document(simple_baseline_pool=REQUIRED[-1:]))),
}
MODEL_RULES = {
    **{
        f"a model named {name[:8]!r}": ("cannot name a model", model(name))
        for name in ("", "-x", "a/b", "x\n", "é", "x" * 101)
    },
    **{f"a model named {name}": ("built in", model(name)) for name in (*REQUIRED, "ar1")},
    "redefining a model": ("already holds", model("old", description="better")),
    "taking over a rival's model": ("already holds", model("old", by="rival")),
    "an empty text": ("description", model("x", description="")),
    "a text of 1,001 code points": ("description", model("x", description="x" * 1001)),
    "an instant before 1970": ("selection_data_through", model("x", selection_data_through=-1)),
    "an instant in 2200": ("selection_data_through", model("x", selection_data_through=END_OF_TIME)),
}
OUTCOMES = {
    **{
        f"a close of {close}": ("not finite and positive", outcomes(NEXT, 1, close, 1))
        for close in (-1, -0.0, math.nan, math.inf)
    },
    "adding to another oracle's series": ("belongs to founder", outcomes(NEXT, 1, by="rival")),
    "a series with a slash in its name": ("cannot name a series", outcomes(NEXT, 1, series="btcusd/1")),
    "no closes": (r"\$.closes", outcomes(NEXT)),
    "part of a double": ("whole doubles", outcomes(NEXT, closes=base64(b"\x01" * 12))),
    "a leading gap": ("with a gap", outcomes(NEXT, 0, 1)),
    "a trailing gap": ("with a gap", outcomes(NEXT, 1, 0)),
    "an old close among new ones": ("already logged", outcomes(NEXT - 1, CLOSES[NEXT - 1], 1)),
    "a close before its bar ends": ("before its bar ends", outcomes(NOW, 1, 1)),
    "a close off the hour": ("whole hour", outcomes(NEXT, 1, first_close="2024-06-01T00:30:00Z")),
    "a close in another zone": ("in UTC", outcomes(NEXT, 1, first_close="2024-06-01T01:00:00+01:00")),
    "a close before 1970": ("outside the years", outcomes(NEXT, 1, first_close="1969-12-31T23:00:00Z")),
}
STUDIES = {
    "redefining a study": ("already holds", study("trial", origins=10)),
    "a study with a slash in its name": ("cannot name a study", study("trial/new")),
    "an unfrozen protocol": ("no protocol", study(under=document())),
    "an unknown series": ("no series", study(series="x")),
    "a holdout": ("must be untouched", study(phase="holdout")),
    "a shadow study of the past": ("before its first origin", study(phase="shadow")),
    "a sealed backtest": ("cannot be sealed", study(sealed=True)),
    "a backtest with witnesses": ("no witnesses", study(witnesses=["x"])),
    "a backtest with a quorum": ("quorum", study(quorum=1)),
    "the champion as a candidate": ("named twice", study(candidates=["old"])),
    "a candidate twice": ("named twice", study(candidates=["new", "new"])),
    "no candidates": ("candidates", study(candidates=[])),
    "101 candidates": ("<= 100", study(candidates=[f"m{number}" for number in range(101)])),
    "an unregistered candidate": ("no model 'x'", study(candidates=["x"])),
    "an unregistered champion": ("no model 'x'", study(champion="x")),
    "a baseline as a candidate": ("is a baseline", study(candidates=["ar1"])),
    **{
        f"a {field} off the hour": (f"{field}: .* whole hour", study(**{field: time}))
        for field, time in {
            "history_from": "2024-01-01T00:30:00Z",
            "first_origin": "2024-02-01T00:30:00Z",
            "last_origin": "2024-02-02T00:30:00Z",
        }.items()
    },
    "origins that run backwards": ("before first_origin", study(origins=0)),
    "an hour too little history": ("736 hours", study(history_from=show_hour(FIRST_ORIGIN - 735))),
    "an hour too much purge": ("745 hours", study(rules=RULES | {"purge_hours": 552})),
    "a cutoff before the last target": ("cutoff must", study(origins=1, cutoff="2024-02-01T15:59:59.999999Z")),
    "a cutoff in another zone": ("cutoff must", study(cutoff="2030-01-01T00:00:00+01:00")),
    "a cutoff with three decimals": ("not canonical", study(cutoff="2030-01-01T00:00:00.500Z")),
    "no cutoff": ("cutoff must", study(cutoff=None)),
    "a rule left to its default": ("not canonical", respelled(study(), b'"embargo_hours":24,', b"")),
    "a rule out of range": ("max_unusable", study(rules=RULES | {"max_unusable": 1.5})),
    "500,001 hours": ("500,000 hours", study(origins=500_001 - 744)),
    "too many replicates": ("bootstrap", *with_protocol(replicates=1_000_001)),
    "too many blocks drawn": ("bootstrap", *with_protocol(251 * 24, replicates=1_000_000)),
    "history from before the series": ("has no close at", study(history_from=show_hour(START - 1))),
    **{
        f"a false {field}": (f"its {field} does not follow", study(stated={field: value}))
        for field, value in {
            "method": "moving-block/v9",
            "family_sha256": ZEROS,
            "models_sha256": [digest(MODELS[name].body) for name in ("new", "old", "theirs")],
            "prices_through": show_hour(NEXT - 2),
            "prices_sha256": ZEROS,
        }.items()
    },
}
FORECASTS = {
    "forecasts for an unknown study": ("no study 'x'", forecasts(attempts(), study="x")),
    "forecasts for a namesake study": ("another study", forecasts(attempts(), study_sha256=ZEROS)),
    "a commit of no models": ("attempts", forecasts()),
    "a model twice in a commit": ("a model twice", forecasts(attempts(), attempts(offset=20))),
    "a model outside the study": ("has no model 'x'", X, forecasts(attempts(model="x"))),
    "forecasting for a rival": ("belongs to rival", forecasts(attempts(), attempts(model="theirs"))),
    "a row before the first origin": ("not one of the study", forecasts(attempts(offset=-1))),
    "a row after the last origin": ("outside the study", forecasts(attempts("....v", ORIGINS - 1))),
    "a blank before the first origin": ("not one of the study", forecasts(attempts("....a", -1))),
    "a blank after the last origin": ("outside the study", forecasts(attempts("v....", ORIGINS - 1))),
    "an origin off the hour": ("not one of the study", forecasts(attempts(first_origin="2024-02-02T00:30:00Z"))),
    "no marks": ("at least one row", forecasts(attempts(""))),
    "only blanks": ("at least one row", forecasts(attempts(".."))),
    "an unknown mark": ("marks must", forecasts(attempts("vx"))),
    "too few values": ("values must", forecasts(attempts(values=doubles(1, 1, 1)))),
    "values for a failure": ("values must", forecasts(attempts("f", values=doubles(1, 1, 1, 1)))),
    **{
        f"a {field} for each mark, not each row": (
            f"{field} must have",
            forecasts(attempts("v.v", **{field: [item] * 3})),
        )
        for field, item in {
            "reason": "x",
            "vintage_id": "x",
            "vintage_sha256": ZEROS,
            "input_available_at": 0,
            "selection_data_through": 0,
        }.items()
    },
    **{
        f"replacing {old} with {new}": ("The first stands", forecasts(attempts(old)), forecasts(attempts(new)))
        for old in "va"
        for new in "vfa"
    },
    "retrying a failure twice": ("The first stands", *(forecasts(attempts(mark)) for mark in "fvv")),
    "retrying a bad value": (
        "The first stands",
        forecasts(attempts(values=doubles(*[math.nan] * 4))),
        forecasts(attempts()),
    ),
}
ROTATION, REVOCATION = key_change("rival", "rival2"), key_change("rival")
DISMISSAL = key_change("rival", by="founder")
RETIRED = f"entry {len(SAMPLE)} retired this key"
KEYS = {
    "changing a stranger's key": ("no member 'eve'", key_change("eve", "eve2", by="founder")),
    "a key change by a stranger": ("not a member's", key_change("rival", "eve", by="eve")),
    "a key change by the log": ("not a member's", key_change("rival", "eve", by="log")),
    "a key change by its new key": ("not a member's", key_change("rival", "rival2", by="rival2")),
    "recovering without being an admin": ("admin role", lacking("admin"), key_change("rival", "x", by="eve")),
    "revoking without being an admin": ("admin role", lacking("admin"), key_change("rival", by="eve")),
    "retiring another member's key as one's own": ("not the newest", key_change("rival", old="founder")),
    "retiring a key that was replaced": ("not the newest", ROTATION, key_change("rival", "x", by="rival2")),
    **{f"rotating to {name}": ("not a safe", key_change("rival", key)) for name, key in UNSAFE_KEYS.items()},
    "rotating to a short key": (r"\$.new_key", key_change("rival", public("x")[:31])),
    "rotating to the log key": ("belongs to the log", key_change("rival", "log")),
    "rotating to another member's key": ("belongs to founder", key_change("rival", "founder")),
    "rotating to the same key": ("belongs to rival", key_change("rival", "rival")),
    "rotating back": ("belongs to rival", ROTATION, key_change("rival", "rival", "rival2", "rival2")),
    "an admin revoking their own key": ("only another admin", key_change("founder")),
    "replaying a rotation": (RETIRED, ROTATION, ROTATION),
    "replaying a recovery": ("not the newest", *[key_change("rival", "rival2", by="founder")] * 2),
    "replaying a revocation": ("already revoked", DISMISSAL, DISMISSAL),
    "signing with a replaced key": (RETIRED, ROTATION, model("x", by="rival")),
    "signing with a revoked key": (RETIRED, REVOCATION, forecasts(attempts(model="theirs"), by="rival")),
    "escaping a revocation by rotating": (RETIRED, DISMISSAL, ROTATION),
    "an admin's old key recovering a member": (RETIRED, key_change("founder", "founder2"), DISMISSAL),
    "enrolling a retired key": ("belongs to rival", REVOCATION, member("x", "team", key=public("rival"))),
    "restoring an old key with a new role": ("has another key", ROTATION, member("rival", *ROLES)),
    "restoring a revoked key with a new role": (RETIRED, REVOCATION, member("rival", *ROLES), model("x", by="rival")),
}
MANY = [f"w{number}" for number in range(33)]
BAD_WITNESSES = {
    "is no key": ("written like", "x"),
    "has a log's type of key": ("not a witness's", verifier("w1", "w1")),
    "has a false key id": ("checksum", witness("w1").replace("w1", "w2", 1)),
    "has a space in its name": ("key's name", witness("w 1")),
    "has a key of low order": ("not a safe", witness("w1", ORDER_TWO)),
}
SHADOWS = {
    "registering at the first origin": ("before its first origin", SHADOW._replace(time=(NOW + 1) * HOUR)),
    "replaying a shadow study": ("already holds", SHADOW, SHADOW),
    **{
        f"a quorum of {quorum} of {count}": ("quorum: ", shadow(*MANY[:count], quorum=quorum))
        for quorum, count in [(1, 0), (0, 1), (2, 1), (1, 2), (1, 3), (2, 4), (16, 32)]
    },
    "a witness twice in a study": ("same public key", shadow("w1", "w1", quorum=2)),
    "a witness under two names": (
        "same public key",
        shadow(witnesses=[witness("w1"), witness("w2", public("w1"))], quorum=2),
    ),
    "a study with 33 witnesses": ("<= 32", shadow(*MANY, quorum=17)),
    **{
        f"a study whose witness {what}": (reason, shadow(witnesses=[key], quorum=1))
        for what, (reason, key) in BAD_WITNESSES.items()
    },
    **{
        f"no {field} in a plan": ("must be stated", shadow(**{field: None}))
        for field in ("sealed", "witnesses", "quorum")
    },
}


def live(*items, by="founder"):
    return forecasts(*items, by=by, **IN_SHADOW)


def plain(marks, **fields):
    return attempts(marks, NOW + 1 - FIRST_ORIGIN, **fields)


COMMITTED = (SHADOW, live(sealed(), sealed(model="old")), live(sealed(model="theirs"), by="rival"))
SEALS = {
    "plain values in a sealed study": ("must be sealed if", SHADOW, live(plain("v"))),
    "sealed values in a plain study": ("otherwise plain", forecasts(sealed(first_origin=show_hour(FIRST_ORIGIN + 9)))),
    "a sealing key without a forecast": ("otherwise plain", SHADOW, live(sealed("f"))),
    "a sealing key beside plain values": ("values must hold", SHADOW, live(plain("v", key_sha256=ZEROS))),
    "sealed values a byte too long": ("values must hold", SHADOW, live(sealed(values=base64(bytes(32 + 29))))),
    "a second sealing key": ("another secret", *COMMITTED, live(sealed(".v", key="other"))),
    "replaying sealed forecasts": ("The first stands", *COMMITTED, COMMITTED[1]),
    "replacing a sealed forecast": ("The first stands", *COMMITTED, live(sealed("vv"))),
}
REVEALS = {
    name: (reason, *COMMITTED, *entries)
    for name, (reason, *entries) in {
        "revealing before the cutoff": ("only after its cutoff", reveal("new", time=CUTOFF - 1)),
        "revealing without being a team": ("team role", lacking("team"), reveal("new", by="eve")),
        "revealing in an unknown study": ("no study 'x'", reveal("new", study="x")),
        "revealing in a namesake study": ("another study", reveal("new", study_sha256=ZEROS)),
        "revealing no models": ("openings", reveal()),
        "revealing a model outside the study": ("has no model 'x'", X, reveal("x")),
        "revealing a rival's model": ("belongs to rival", reveal("new", "theirs")),
        "revealing a model twice at once": ("nothing sealed", reveal("new", "new")),
        "replaying a reveal": ("nothing sealed", reveal("new"), reveal("new")),
        "revealing in a plain study": (
            "nothing sealed",
            reveal("new", study="trial", study_sha256=digest(SAMPLE[8].body)),
        ),
        "revealing another model's key": ("another secret", reveal("new", key=public("old"))),
        "revealing a short key": (r"\.key", reveal("new", key=public("new")[:31])),
    }.items()
} | {"revealing only failures": ("nothing sealed", SHADOW, live(plain("f")), reveal("new"))}

SIZE, NOTE, ANCHOR = len(SAMPLE), note_of(SAMPLE), anchor(SAMPLE, "w1")
OTHER_NOTE = note_of([*SAMPLE[:-1], X])
STRANGE_LINE = "— stranger AAAAAAA=\n"
UNSOUND = "checkpoint is unsound"


def cosigned_at(seconds):
    return anchor(SAMPLE, lines=cosignature(NOTE, "w1", seconds), witnesses=[witness("w1")])


ANCHORS = {
    "an anchor by a member": ("only the log key", anchor(SAMPLE, "w1", by="founder")),
    "an anchor by its witness": ("only the log key", anchor(SAMPLE, "w1", by="w1")),
    "replaying an anchor": ("its own position", ANCHOR, ANCHOR),
    "an anchor for a later position": ("its own position", anchor(SAMPLE, "w1", position=SIZE + 1)),
    "an anchor of no entries": ("only entries before", anchor(SAMPLE, "w1", size=0)),
    "an anchor of itself": ("only entries before", anchor(SAMPLE, "w1", size=SIZE + 1)),
    "an anchor that overstates its note": ("another size", anchor(SAMPLE, "w1", signed=note_of(SAMPLE[:-1]))),
    "an anchor that understates its note": ("another size", anchor(SAMPLE, "w1", size=SIZE - 1)),
    "an anchor of another history": ("another history", anchor(SAMPLE, "w1", signed=OTHER_NOTE)),
    "an anchor without evidence": ("needs a cosignature", anchor(SAMPLE)),
    "a witness twice in an anchor": ("each witness once", anchor(SAMPLE, "w1", "w1")),
    "an anchor with 33 witnesses": ("<= 32", anchor(SAMPLE, *MANY)),
    "an empty list of witnesses": ("not canonical", anchor(SAMPLE, witnesses=[], tokens=["AA=="])),
    "an empty list of tokens": ("not canonical", anchor(SAMPLE, "w1", tokens=[])),
    "nine tokens": ("<= 8", anchor(SAMPLE, tokens=["AA=="] * 9)),
    "an empty token": ("tokens", anchor(SAMPLE, tokens=[""])),
    "a token over 64 KiB": ("tokens", anchor(SAMPLE, tokens=[base64(bytes(2**16 + 1))])),
    **{
        f"an anchor whose witness {what}": (reason, anchor(SAMPLE, "w1", witnesses=[key]))
        for what, (reason, key) in BAD_WITNESSES.items()
    },
    "a witness who did not cosign": ("no cosignature by w2", anchor(SAMPLE, "w1", witnesses=[witness("w2")])),
    "a cosignature at time zero": (UNSOUND, cosigned_at(0)),
    "a cosignature in 2200": (UNSOUND, cosigned_at(END_OF_TIME // 10**6)),
    **{
        f"a note with {what}": (UNSOUND, anchor(SAMPLE, "w1", **options))
        for what, options in {
            "another ledger's name": {"signed": note_of(SAMPLE, origin="other")},
            "another log's signature": {"signed": note_of(SAMPLE, log="other")},
            "a false line by the log beside a true one": {"lines": OTHER_NOTE.partition("\n\n")[2]},
            "a false cosignature beside a true one": {"lines": cosignature(OTHER_NOTE, "w1")},
            "an empty line in its text": {"signed": note_of(SAMPLE, extension="\nx\n")},
            "a control character": {"signed": note_of(SAMPLE, extension="\t\n")},
            "over 1 MiB": {"signed": note_of(SAMPLE, extension="x" * 2**20 + "\n")},
            "101 signatures": {"lines": STRANGE_LINE * 99},
            "a signature of four bytes": {"lines": "— stranger AAAAAA==\n"},
            "a plus sign in a signer's name": {"lines": STRANGE_LINE.replace("stranger", "a+b")},
            "a hyphen for the dash": {"lines": STRANGE_LINE.replace("—", "-")},
            "no final line feed": {"lines": STRANGE_LINE.strip()},
        }.items()
    },
}
REFUSED = FORGERIES | SPELLINGS | MEMBERS | PROTOCOLS | MODEL_RULES | OUTCOMES | STUDIES | FORECASTS
REFUSED |= KEYS | SHADOWS | SEALS | REVEALS | ANCHORS

# The near side of each limit above.
ADMITTED = {
    "nothing more": [],
    "a new member who uses a role": [member("eve", "team"), model("x", by="eve")],
    "a role gained": [member("rival", "oracle", "referee", "team"), study(by="rival")],
    "names that are longest, or differ only in case": [model("x" * 64), model("OLD"), model("0._-")],
    "the longest text and the extreme instants": [
        model("x", description="🙂" * 1000, selection_data_through=END_OF_TIME - 1),
        model("y", selection_data_through=0),
    ],
    "a protocol with 24.0 for 24": with_protocol(block_length_origins=24.0),
    "a gap that is filled later": [outcomes(NEXT, 1, 0, 5e-324), outcomes(NEXT + 1, 1)],
    "a second revision": [outcomes(START + 1, 124.0)],
    "a close as its bar ends": [outcomes(NOW, 1)],
    "another oracle's own series": [outcomes(0, 1, series="x", by="rival")],
    "a baseline as champion": [study(champion="ar1")],
    "one origin": [study(origins=1)],
    "just enough history": [study(history_from=show_hour(FIRST_ORIGIN - 736))],
    "the longest purge": [study(rules=RULES | {"purge_hours": 551})],
    "a cutoff with six decimals": [study(cutoff="2030-01-01T00:00:00.500000Z")],
    "500,000 hours": [study(origins=500_000 - 744)],
    "the largest bootstrap": with_protocol(251 * 24 - 1, replicates=1_000_000),
    "the study's last key": [forecasts(attempts("...v", ORIGINS - 1))],
    "a rival's forecast for the same key": [forecasts(attempts("v", 0, "theirs"), by="rival")],
    "failures retried": [forecasts(attempts("ff")), forecasts(attempts("va"))],
    "any double": [forecasts(attempts(values=doubles(math.nan, -math.inf, 0, -1)))],
    "one item for all rows, or one for each": [forecasts(attempts("v.v", reason=["x"], vintage_id=["x", None]))],
    "a new key that keeps its member's models": [ROTATION, forecasts(attempts(model="theirs"), by="rival2")],
    "a revoked member recovered": [REVOCATION, key_change("rival", "rival2", by="founder"), model("x", by="rival2")],
    "an admin's rotation": [key_change("founder", "founder2"), key_change("rival", by="founder2")],
    "an admin revoked by another": [member("eve", "admin"), key_change("founder", by="eve")],
    "registering just before the first origin": [SHADOW._replace(time=(NOW + 1) * HOUR - 1)],
    "a plain shadow study without witnesses": [shadow(sealed=False)],
    "the smallest quorum of the most witnesses": [shadow(*MANY[:32], quorum=17)],
    "a quorum of all": [shadow("w1", quorum=1)],
    "a failure retried under the same seal": [SHADOW, live(sealed("vf")), live(sealed(".v"))],
    "a late forecast": [SHADOW, live(sealed())._replace(time=CUTOFF)],
    "reveals at the cutoff": [*COMMITTED, reveal("old", "new"), reveal("theirs", by="rival")],
    "sealed values that do not open": [SHADOW, live(sealed(values=base64(bytes(32 + 28)))), reveal("new")],
    "an anchor of an older tree": [ANCHOR, anchor(SAMPLE[:1], "w1", "w2", position=SIZE + 1)],
    "the largest anchor": [
        anchor(SAMPLE, *MANY[:32], lines=STRANGE_LINE * 67, tokens=["AA=="] * 7 + [base64(bytes(2**16))])
    ],
    "an anchor with only a token": [anchor(SAMPLE, tokens=["AA=="])],
    "a note with a further line": [anchor(SAMPLE, "w1", signed=note_of(SAMPLE, extension="x\n"))],
    "a false line by an unlisted witness": [anchor(SAMPLE, "w1", lines=cosignature(OTHER_NOTE, "w2"))],
    "a later second cosignature": [anchor(SAMPLE, "w1", lines=cosignature(NOTE, "w1", (NOW + 1) * 3600))],
}
FOUNDINGS = {
    **{f"{name} as log key": ("not a safe", {"log_key": key}) for name, key in UNSAFE_KEYS.items()},
    **{
        f"the origin {origin!r}": ("key's name", {"origin": origin})
        for origin in ("", "a+b", "a b", "a\nb", "a\x7f", "a\x9f", "a\u2003")
    },
    "an origin of 256 code points": ("255", {"origin": "x" * 256}),
    "a founder without a name": ("cannot name a member", {"founder": ""}),
    "the log key as founder": ("belongs to the log", {"by": private("log")}),
    "a founder's key of mixed order": ("not a safe", {"by": MixedOrderKey()}),
    "a founder's key of low order": (f"not a safe|{FALSE}", {"by": IdentityKey()}),
}


def assert_refused_by_writer_and_verifier(desk, reason, *entries):
    restock(desk)
    append(desk, *entries[:-1])
    before = desk.path.read_bytes()
    with pytest.raises(RefusedError, match=reason):
        append(desk, entries[-1])
    assert desk.path.read_bytes() == before

    forge(desk, [*SAMPLE, *entries, model("afterwards")])
    assert re.match(f"entry {len(SAMPLE) + len(entries) - 1}: .*({reason})", fault(desk))


@pytest.mark.parametrize("attempt", REFUSED)
def test_neither_writer_nor_verifier_accepts(desk, attempt):
    assert_refused_by_writer_and_verifier(desk, *REFUSED[attempt])


def test_neither_writer_nor_verifier_accepts_an_oversized_body(desk, monkeypatch):
    monkeypatch.setattr(admission, "MAX_BODY_BYTES", 1 << 20)
    assert_refused_by_writer_and_verifier(desk, "at most", outcomes(0, *[1] * 100_000))


@pytest.mark.parametrize("case", ADMITTED)
def test_writer_and_forger_make_the_same_valid_log_of(desk, case):
    restock(desk)
    append(desk, *ADMITTED[case])
    written = contents(desk)
    forge(desk, [*SAMPLE, *ADMITTED[case]])
    assert contents(desk) == written
    assert desk.json("verify")["size"] == len(SAMPLE) + len(ADMITTED[case])


@pytest.mark.parametrize("attempt", FOUNDINGS)
def test_no_ledger_is_founded_with(desk, attempt):
    reason, changes = FOUNDINGS[attempt]
    fields = {"origin": ORIGIN, "log_key": public("log"), "founder": "founder"} | changes
    founder = fields.pop("by", private("founder"))
    with pytest.raises(RefusedError, match=reason):
        found(desk.path, Genesis(**fields), founder, private("log"), NOW * HOUR)
    assert not list(desk.folder.iterdir())

    forge(desk, [genesis(founder, **fields | {"log_key": base64(fields["log_key"])})])
    assert re.match(f"entry 0: .*({reason})", fault(desk))
