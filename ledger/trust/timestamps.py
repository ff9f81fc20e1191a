"""RFC 3161 timestamps on a checkpoint's text."""

import re
from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

import rfc3161_client
from asn1crypto import cms, core, tsp
from cryptography import x509

from ledger.errors import RefusedError, VerificationError
from ledger.times import instant_of

_GRANTED = (0, 1)
# The bits of RFC 3161's PKIFailureInfo.
_FAILURES = {
    0: "it does not support the hash algorithm, SHA-256",
    2: "it does not permit or support the request",
    5: "it found the request malformed",
    14: "its time source is not available",
    15: "it does not support the policy",
    16: "it does not support an extension",
    17: "it lacks information that was asked for",
    25: "its system has failed",
}
_WAITING, _TEMPORARY_FAILURES = 3, {14, 25}


class Rejection(NamedTuple):
    reason: str
    is_temporary: bool


def parse_roots(pem: bytes) -> list[x509.Certificate]:
    """Return the distinct certificates in a PEM file. Raises RefusedError if it has none."""
    try:
        return list(dict.fromkeys(x509.load_pem_x509_certificates(pem)))
    except ValueError as error:
        raise RefusedError("it holds no certificate in PEM form") from error


def request_for(text: str) -> tuple[bytes, int | None]:
    """Return a request, and the nonce that its response must repeat."""
    builder = rfc3161_client.TimestampRequestBuilder(text.encode(), rfc3161_client.HashAlgorithm.SHA256)
    request = builder.build()
    return request.as_bytes(), request.nonce


def rejection_in(response: bytes) -> Rejection | None:
    """Return why an authority gave no token, or None if it gave one. Raise VerificationError on any other bytes."""
    try:
        # Not as a TimeStampResp, whose token asn1crypto takes to be required.
        info = tsp.PKIStatusInfo.load(core.Sequence.load(response).contents)
        if (status := int(info["status"])) in _GRANTED:
            return None
        bits = [bit for bit in _FAILURES if info["fail_info"].native and info["fail_info"][bit]]
        words = " ".join(info["status_string"].native or ())
    except (ValueError, TypeError, LookupError) as error:
        raise VerificationError("its answer is not an RFC 3161 response; check the URL") from error
    reasons = [_FAILURES[bit] for bit in bits]
    if words:
        reasons.append(f"it says {words!r}")
    is_temporary = status == _WAITING or not _TEMPORARY_FAILURES.isdisjoint(bits)
    return Rejection("; ".join(reasons) or f"it gave no reason but the status {status}", is_temporary)


def stamped_at(response: bytes, text: str, roots: Sequence[x509.Certificate], nonce: int | None = None) -> int:
    """Return when an authority under one of `roots` saw the text. Raises VerificationError if the token is unsound.

    Its certificates need only have been valid at that time.
    """
    verifier = rfc3161_client.VerifierBuilder(roots=list(roots), nonce=nonce).build()
    try:
        parsed = rfc3161_client.decode_timestamp_response(_with_sorted_certificates(response))
        verifier.verify(parsed, sha256(text.encode()).digest())
        return instant_of(parsed.tst_info.gen_time)
    except Exception as error:  # two parsers of hostile DER raise many kinds, and each means the same
        raise VerificationError(f"the timestamp does not verify: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    """Return OpenSSL's reason, which comes at the end of a long dump of its error stack."""
    reasons = re.findall(r'(?:reason: "|Verify error: ?)([^"]+)', str(error))
    return str(reasons[-1] if reasons else error)[:200]


def _with_sorted_certificates(response: bytes) -> bytes:
    """Return a response with its certificates in DER's order.

    The verifier refuses any other order, which OpenSSL and some authorities send. The set is not signed.
    """
    parsed = tsp.TimeStampResp.load(response, strict=True)
    signed = parsed["time_stamp_token"]["content"]
    signed["certificates"] = cms.CertificateSet(sorted(signed["certificates"], key=lambda each: each.dump()))
    return bytes(parsed.dump())
