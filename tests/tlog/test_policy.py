from codecs import BOM_UTF8
from itertools import product

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st

from ledger.errors import RefusedError
from ledger.ingest.trust_files import read_trust
from ledger.keys import public_key
from ledger.tlog.note import COSIGNER, SIGNER, ForeignKey, VerifierKey
from ledger.tlog.policy import Policy
from support.fuzz import spliced


def key(number, purpose=COSIGNER, name=None):
    public = public_key(Ed25519PrivateKey.from_private_bytes(number.to_bytes(32)))
    return VerifierKey(name or f"example.com/{number}", public, purpose)


LOG, A, B, C = key(0, SIGNER), key(1), key(2), key(3)
START = f"log {LOG.text}\nwitness a {A.text}\nwitness b {B.text}\n"
GOOD = START + "group g all a b\nquorum g\n"
FAULTS = {
    "no quorum": ("", "needs a quorum line"),
    "two quorums": ("quorum none\nquorum a", "line 5: .*one `quorum NAME`"),
    "a quorum of two names": ("quorum a b", "line 4: expected"),
    "a quorum before its group": ("quorum g\ngroup g any a", "line 4: no earlier line"),
    "a member defined later": (f"group g any c\nwitness c {C.text}", "line 4: no earlier line"),
    "a group in itself": ("group g any g", "no earlier line"),
    "none as a member": ("group g any a none", "no earlier line"),
    "none as a name": (f"witness none {C.text}", "is taken"),
    "a witness's name again": (f"witness a {C.text}", "is taken"),
    "a group with a witness's name": ("group a any b", "is taken"),
    "an empty group": ("group g any", "expected"),
    "a threshold of zero": ("group g 0 a b", "from 1 to 2"),
    "a threshold too high": ("group g 3 a b", "from 1 to 2"),
    "a threshold that is not decimal": ("group g 0x1 a b", "from 1 to 2"),
    "a threshold in other digits": ("group g \u0662 a b", "from 1 to 2"),
    "a member twice in a group": ("group g 2 a a", "only once"),
    "a member of two groups": ("group g any a\ngroup h any a b", "only once"),
    "a log's key under another name": (f"log {key(0, SIGNER, 'other').text}", "same public key"),
    "a witness's key under another name": (f"witness c {key(1, name='other').text}", "same public key"),
    "a witness's key as a log's": (f"log {C.text}", "is not a log's"),
    "a log's key as a witness's": (f"witness c {key(3, SIGNER).text}", "is not a witness's"),
    "a wrong key id": (f"witness c x{C.text}", "checksum"),
    "two URLs": (f"witness c {C.text} url url", "expected"),
    "a trailing comment": ("quorum a # mine", "expected"),
    "an unknown keyword": ("Quorum a", "expected"),
    "a space that is not ASCII": ("quorum\u00a0a", "expected"),
    "a control character in a comment": ("# \x0c\nquorum a", "control character"),
    "DEL": ("# \x7f\nquorum a", "control character"),
}


@pytest.mark.parametrize(("lines", "message"), FAULTS.values(), ids=FAULTS)
def test_a_policy_that_breaks_a_rule_is_refused(lines, message):
    with pytest.raises(RefusedError, match=message):
        Policy.parse(f"{START}{lines}\n")


def test_a_policy_must_name_a_log():
    with pytest.raises(RefusedError, match="needs a log line"):
        Policy.parse("quorum none\n")


def test_white_space_comments_urls_and_order_change_nothing():
    text = f"""\t# é\n \t\n witness\ta  {A.text} https://é.example/ \nwitness b {B.text}
    group g 2 a b\t\nquorum g\n#quorum none\nlog {LOG.text} https://log.example/\n"""
    policy = Policy.parse(text)
    assert policy == Policy.parse(GOOD)
    assert (policy.logs, policy.witnesses) == ((LOG,), (A, B))


def test_a_quorum_may_be_one_witness_or_nobody():
    one, nobody = (Policy.parse(f"{START}quorum {name}\n").quorum for name in ("a", "none"))
    assert (one.met_at({A: 5, B: 1}), one.met_at({B: 1}), nobody.met_at({})) == (5, None, 0)


def test_a_file_saved_on_windows_reads_the_same(desk):
    file = desk.file("policy", BOM_UTF8 + GOOD.replace("\n", "\r\n").rstrip().encode())
    assert read_trust(file).policy == Policy.parse(GOOD)


@pytest.mark.parametrize("names", [(b"K", "\u212a".encode()), (b"\xfe", b"\xff"), (b"x\xc2\x85y", b"x\xe2\x80\xa8y")])
def test_names_are_opaque_bytes(desk, names):
    text = GOOD.encode().replace(b"witness a", b"witness " + names[0]).replace(b"witness b", b"witness " + names[1])
    file = desk.file("policy", text.replace(b"all a b", b"all " + b" ".join(names)))
    assert read_trust(file).policy == Policy.parse(GOOD)


def test_two_hundred_definitions_are_allowed_however_deep_and_no_more():
    def nested(groups):
        lines = "".join(f"group g{number + 1} any g{number}\n" for number in range(groups - 1))
        return Policy.parse(f"{START}group g0 any a\n{lines}quorum g{groups - 1}")

    assert nested(197).quorum.met_at({A: 7}) == 7
    with pytest.raises(RefusedError, match="200"):
        nested(198)


@given(st.data())
def test_nested_groups_are_met_when_a_brute_force_model_says(data):
    keys = {f"w{number}": key(number) for number in range(1, 6)}
    lines, free, groups = [f"log {LOG.text}", *(f"witness {name} {keys[name].text}" for name in keys)], [*keys], {}
    for name in ["g1", "g2", "g3", "g4"][: data.draw(st.integers(1, 4))]:
        members = data.draw(st.lists(st.sampled_from(free), min_size=1, unique=True))
        word = data.draw(st.sampled_from(["any", "all", *range(1, len(members) + 1)]))
        groups[name] = {"any": 1, "all": len(members)}.get(word, word), members
        lines.append(f"group {name} {word} {' '.join(members)}")
        free = [name, *(each for each in free if each not in members)]
    quorum = Policy.parse("\n".join([*lines, f"quorum {name}\n"])).quorum

    def holds(name, signers):
        if name in keys:
            return keys[name] in signers
        return sum(holds(member, signers) for member in groups[name][1]) >= groups[name][0]

    for instants in product([None, 1, 2], repeat=len(keys)):
        cosigned = {each: instant for each, instant in zip(keys.values(), instants, strict=True) if instant}
        moments = [now for now in (1, 2) if holds(name, {each for each in cosigned if cosigned[each] <= now})]
        assert quorum.met_at(cosigned) == min(moments, default=None)


@given(spliced(GOOD))
def test_a_mangled_policy_is_refused_or_trusts_no_new_key(data):
    try:
        policy = Policy.parse(data.decode(errors="surrogateescape"))
    except RefusedError:
        return
    foreign = {each for each in (*policy.logs, *policy.witnesses) if isinstance(each, ForeignKey)}
    assert set(policy.logs) - foreign <= {LOG} and set(policy.witnesses) - foreign <= {A, B}
    assert not any(each.can_be_checked for each in foreign)
    assert policy.quorum.met_at({}) is None
