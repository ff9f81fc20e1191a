"""RFC 3161 timestamps on a checkpoint's text."""

import re
from collections.abc import Sequence
from hashlib import sha256

import rfc3161_client
from asn1crypto import cms, tsp
from cryptography import x509

from ledger.errors import RefusedError, VerificationError
from ledger.times import instant_of


def parse_roots(pem: bytes) -> list[x509.Certificate]:
    try:
        return list(dict.fromkeys(x509.load_pem_x509_certificates(pem)))
    except ValueError as error:
        raise RefusedError("it holds no certificate in PEM form") from error


def request_for(text: str) -> tuple[bytes, int | None]:
    """A request, and the nonce that its response must repeat."""
    builder = rfc3161_client.TimestampRequestBuilder(text.encode(), rfc3161_client.HashAlgorithm.SHA256)
    request = builder.build()
    return request.as_bytes(), request.nonce


def stamped_at(response: bytes, text: str, roots: Sequence[x509.Certificate], nonce: int | None = None) -> int:
    """When an authority under one of `roots` saw the text. Certificates need only have been valid then."""
    verifier = rfc3161_client.VerifierBuilder(roots=list(roots), nonce=nonce).build()
    try:
        parsed = rfc3161_client.decode_timestamp_response(_with_sorted_certificates(response))
        verifier.verify(parsed, sha256(text.encode()).digest())
        return instant_of(parsed.tst_info.gen_time)
    except Exception as error:  # two parsers of hostile DER raise many kinds, and each means the same
        raise VerificationError(f"the timestamp does not verify: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    """OpenSSL's reason comes at the end of a long dump of its error stack."""
    reasons = re.findall(r'(?:reason: "|Verify error: ?)([^"]+)', str(error))
    return str(reasons[-1] if reasons else error)[:200]


def _with_sorted_certificates(response: bytes) -> bytes:
    """OpenSSL and some authorities leave this unsigned set out of DER's order, which the verifier refuses."""
    parsed = tsp.TimeStampResp.load(response, strict=True)
    signed = parsed["time_stamp_token"]["content"]
    signed["certificates"] = cms.CertificateSet(sorted(signed["certificates"], key=lambda each: each.dump()))
    return bytes(parsed.dump())
