"""RFC 3161, with OpenSSL as the authority."""

import shutil
from datetime import UTC, datetime
from itertools import product

import pytest
from asn1crypto import core, tsp
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509 import ExtendedKeyUsageOID

from ledger.errors import VerificationError
from ledger.times import instant_of, moment_at, show_instant
from ledger.tlog.note import Note
from ledger.trust.timestamps import Rejection, rejection_in, request_for, stamped_at
from support.authority import TIMESTAMPING, Authority, Party
from support.copies import said, stranger
from support.desk import forecast
from support.live import start_shadow
from support.mocks import hang_up, response

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
TEXT = "example.com/log\n1\nroot\n"
ROOT = Party("root")
ROOTS = [ROOT.certificate]


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "authority", Party("tsa", ROOT, [TIMESTAMPING]))


@pytest.fixture
def token(authority):
    return authority.stamp(request_for(TEXT)[0])


def signed_data(token):
    return tsp.TimeStampResp.load(token)["time_stamp_token"]["content"]


def stated_time(token):
    return instant_of(signed_data(token)["encap_content_info"]["content"].parsed["gen_time"].native)


def use(desk, authority, new_mock, clock=None):
    def by_the_clock(query):
        return response(200, authority.reissue(authority.stamp(query), moment_at(clock.instant)))

    desk.run("init")
    mock = new_mock(by_the_clock if clock else authority.answer)
    desk.run("authority", "add", mock.url, "--roots", authority.roots)
    return mock


def first_token(desk):
    with desk.ledger() as ledger, ledger.snapshot() as snapshot:
        anchor = snapshot.entry(1).body
    return anchor.tokens[0], Note.parse(anchor.note.encode()).text


def openssl_verifies(authority, token, text):
    command = "ts -verify -data text -in token -CAfile roots.pem"
    return authority.openssl(*command.split(), token=token, text=text.encode())


def good_tokens(desk, *options):
    facts = desk.json("verify", *options)
    return facts["verified_tokens"], facts["tokens"]


@pytest.mark.parametrize("kind", ["RSA", "EC", "intermediate"])
def test_a_stored_token_verifies_offline_here_and_in_openssl(desk, new_mock, kind):
    issuer = Party("intermediate", ROOT) if kind == "intermediate" else ROOT
    key = rsa.generate_private_key(65537, 2048) if kind == "RSA" else None
    # The long name sorts the signer's certificate last, and OpenSSL puts it first.
    authority = Authority(desk.folder / "authority", Party("t" * 60, issuer, [TIMESTAMPING], key=key))
    mock = use(desk, authority, new_mock)
    token, text = first_token(desk)
    certificates = [each.dump() for each in signed_data(token)["certificates"]]
    assert certificates != sorted(certificates)
    assert openssl_verifies(authority, token, text).returncode == 0
    assert good_tokens(desk, "--tsa-roots", authority.roots) == (1, 1)
    receipt = desk.file("receipt", desk.run("prove", 0).stdout)
    facts = stranger(desk).json("verify", "--receipt", receipt, "--tsa-roots", authority.roots)
    assert facts["receipt"]["timestamped"] == show_instant(stated_time(token))
    assert len(mock.requests) == 1


def test_only_the_readers_roots_count(desk, authority, new_mock):
    use(desk, authority, new_mock)
    namesake = Party("root").pem
    assert good_tokens(desk) == (0, 1)
    assert good_tokens(desk, "--tsa-roots", desk.file("wrong.pem", namesake)) == (0, 1)
    assert good_tokens(desk, "--tsa-roots", desk.file("both.pem", namesake + ROOT.pem * 2)) == (1, 1)
    assert "no certificate" in desk.refused("verify", "--tsa-roots", desk.file("none.pem", "text"))


def test_a_token_outlives_its_certificate(desk, clock, new_mock):
    root = Party("root", years=(2020, 2025))
    authority = Authority(desk.folder / "authority", Party("tsa", root, [TIMESTAMPING], years=(2023, 2025)))
    use(desk, authority, new_mock, clock)
    assert b"certificate has expired" in openssl_verifies(authority, *first_token(desk)).stderr
    assert good_tokens(desk, "--tsa-roots", authority.roots) == (1, 1)


@pytest.mark.parametrize(("year", "message"), [(2019, "not yet valid"), (2121, "expired")])
def test_a_token_dated_outside_its_certificates_life_fails(authority, token, year, message):
    with pytest.raises(VerificationError, match=message):
        stamped_at(authority.reissue(token, datetime(year, 6, 1, tzinfo=UTC)), TEXT, ROOTS)


def test_a_token_for_another_checkpoint_fails(token):
    with pytest.raises(VerificationError, match="Mismatch between messages"):
        stamped_at(token, TEXT.replace("1", "2"), ROOTS)


@pytest.mark.parametrize(
    ("purposes", "critical"), [([], True), ([ExtendedKeyUsageOID.EMAIL_PROTECTION], True), ([TIMESTAMPING], False)]
)
def test_a_certificate_that_is_not_for_timestamping_fails(authority, token, purposes, critical):
    with pytest.raises(VerificationError, match=r"EKU|purpose"):
        stamped_at(authority.reissue(token, signer=Party("tsa", ROOT, purposes, critical=critical)), TEXT, ROOTS)


def test_an_edited_token_fails_or_states_the_same_time(token):
    instant = stated_time(token)
    assert stamped_at(token, TEXT, ROOTS) == instant
    content = signed_data(token)["encap_content_info"]["content"].contents
    signed = range(token.index(content), token.index(content) + len(content))
    for place in range(len(token)):
        edited = token[:place] + bytes([token[place] ^ 1 << place % 8]) + token[place + 1 :]
        try:
            assert stamped_at(edited, TEXT, ROOTS) == instant and place not in signed
        except VerificationError:
            continue


def test_an_answer_that_does_not_verify_is_not_logged_and_is_caught_up(desk, authority, new_mock):
    mock = use(desk, authority, new_mock)
    untrusted = Authority(desk.folder / "untrusted", Party("tsa", Party("root"), [TIMESTAMPING]))
    assert "was not added" in desk.refused("authority", "add", mock.url, "--roots", untrusted.roots)
    mock.answer = untrusted.answer
    desk.run("model", "register", "m", code=4)
    text = Note.parse(desk.run("checkpoint").stdout_bytes).text
    answers = [
        (untrusted.answer, "does not verify: self-signed certificate"),
        (lambda query: authority.answer(request_for(text)[0]), "Nonce mismatch"),
        (lambda query: response(200, bytes.fromhex("30053003020102")), "rejected the request: it gave no reason"),
        (lambda query: response(200, b"<html>"), "not an RFC 3161 response"),
        (lambda query: response(503), "HTTP status 503"),
    ]
    for mock.answer, message in answers:
        notes = said(desk.run("anchor", code=4))
        assert message in notes and "lacks a timestamp" in notes
    mock.answer = authority.answer
    desk.run("anchor")
    assert good_tokens(desk, "--tsa-roots", authority.roots) == (2, 2)


def test_a_rejection_is_given_with_the_authoritys_own_reason(desk, authority, new_mock):
    config = authority.folder / "config"
    config.write_text(config.read_text().replace("digests = sha256", "digests = sha512"))
    desk.run("init")
    message = desk.refused("authority", "add", new_mock(authority.answer).url, "--roots", authority.roots)
    assert "it rejected the request: it does not support the hash algorithm" in message
    assert "Message digest algorithm is not supported" in message


@pytest.mark.parametrize(("failure", "code"), [("time_not_available", 3), ("system_failure", 3), ("bad_request", 2)])
def test_only_a_passing_failure_is_worth_a_retry(desk, authority, new_mock, failure, code):
    status = tsp.PKIStatusInfo({"status": "rejection", "status_string": ["Sorry\x1b[2J"], "fail_info": {failure}})
    mock = new_mock(lambda query: response(200, core.Sequence(contents=status.dump()).dump()))
    desk.run("init")
    message = said(desk.run("authority", "add", mock.url, "--roots", authority.roots, code=code))
    assert "; it says 'Sorry" in message and message.isprintable()


def test_a_mangled_rejection_is_read_or_refused():
    status = tsp.PKIStatusInfo({"status": "rejection", "status_string": ["No"], "fail_info": {"system_failure"}})
    whole, outcomes = core.Sequence(contents=status.dump()).dump(), set()
    for place, byte in product(range(len(whole)), range(256)):
        try:
            outcomes.add(type(rejection_in(whole[:place] + bytes([byte]) + whole[place + 1 :])))
        except VerificationError as error:
            outcomes.add(type(error))
    assert outcomes == {Rejection, type(None), VerificationError}


def timing(report):
    counts = report["models"]["new"]["timing"]
    return counts["witnessed"], counts["only_timestamped"], counts["on_the_logs_clock"]


def test_a_report_counts_each_forecast_by_its_best_evidence(desk, clock, authority, new_mock, add_witness):
    mock = use(desk, authority, new_mock, clock)
    witness = add_witness(desk)
    start_shadow(desk, sealed=False)
    for offset, (horizons, peer) in enumerate([([2], witness.mock), ([2, 4], mock), ([2, 4, 8, 16], None)]):
        clock.set(offset, minutes=1)
        desk.commit([forecast(offset, horizon) for horizon in horizons], code=4 if offset else 0)
        if peer:
            working, peer.answer = peer.answer, hang_up
    clock.set(2, minutes=6)  # a token from after the deadline proves nothing
    mock.answer = working
    desk.run("anchor", code=4)
    clock.set(100)
    assert good_tokens(desk, "--tsa-roots", authority.roots)[0] > 3
    assert timing(desk.json("score", "trial", "--tsa-roots", authority.roots)) == (1, 2, 4)
    assert timing(desk.json("score", "trial")) == (1, 0, 6)


def test_timestamps_alone_leave_the_evidence_exploratory(desk, clock, authority, new_mock):
    use(desk, authority, new_mock, clock)
    start_shadow(desk, origins=30 * 24, sealed=False, checked=False)
    desk.commit([forecast(offset) for offset in range(30 * 24)])
    clock.set(1000)
    report = desk.json("score", "trial", "--tsa-roots", authority.roots)
    assert (timing(report), report["evidence"]) == ((0, 30 * 24, 0), "exploratory")
    assert "It has no witnesses" in str(report)
