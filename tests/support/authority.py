"""A timestamp authority made of `openssl ts` and throwaway certificates."""

import subprocess
from datetime import UTC, datetime

from asn1crypto import cms, tsp
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support.mocks import response

PEM = serialization.Encoding.PEM
TIMESTAMPING = x509.ExtendedKeyUsageOID.TIME_STAMPING
_CONFIG = """
[tsa]
default_tsa = ours
[ours]
serial = serial
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256
ess_cert_id_alg = sha256
"""


class Party:
    """A key and its certificate, which is a CA's if it has no `purposes`."""

    def __init__(self, name, issuer=None, purposes=None, *, key=None, critical=True, years=(2020, 2120)):
        self.key, self.issuer = key or ec.generate_private_key(ec.SECP256R1()), issuer
        self.name = x509.Name.from_rfc4514_string(f"CN={name}")
        builder = x509.CertificateBuilder(
            (issuer or self).name,
            self.name,
            self.key.public_key(),
            x509.random_serial_number(),
            *(datetime(year, 1, 1, tzinfo=UTC) for year in years),
        ).add_extension(x509.BasicConstraints(purposes is None, None), critical=True)
        for identifier in (
            x509.SubjectKeyIdentifier.from_public_key(self.key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key((issuer or self).key.public_key()),
        ):
            builder = builder.add_extension(identifier, critical=False)
        if purposes:
            builder = builder.add_extension(x509.ExtendedKeyUsage(purposes), critical)
        self.certificate = builder.sign((issuer or self).key, hashes.SHA256())
        self.pem = self.certificate.public_bytes(PEM)


class Authority:
    def __init__(self, folder, signer):
        self.folder, self.signer = folder, signer
        folder.mkdir()
        (folder / "config").write_text(_CONFIG)
        root = signer
        while root.issuer:
            root = root.issuer
        self.roots = folder / "roots.pem"
        self.roots.write_bytes(root.pem)

    def openssl(self, *args, **files):
        for name, content in files.items():
            (self.folder / name).write_bytes(content)
        return subprocess.run(["openssl", *args], cwd=self.folder, capture_output=True)

    def stamp(self, query):
        command = "ts -reply -config config -queryfile query -signer signer -inkey key -chain chain"
        return self._signed(command, self.signer, query=query)

    def reissue(self, token, at=None, signer=None):
        """`openssl ts` has no clock option and refuses an unfit certificate, so `openssl cms` signs these."""
        parsed = tsp.TimeStampResp.load(token)
        info = parsed["time_stamp_token"]["content"]["encap_content_info"]["content"].parsed
        if at:
            info["gen_time"] = at
        command = (
            "cms -sign -binary -nodetach -cades -nosmimecap -md sha256 -outform DER -in info "
            "-econtent_type id-smime-ct-TSTInfo -signer signer -inkey key -certfile chain"
        )
        signed = self._signed(command, signer or self.signer, info=info.dump())
        parsed["time_stamp_token"] = cms.ContentInfo.load(signed)
        return parsed.dump()

    def answer(self, query):
        return response(200, self.stamp(query))

    def _signed(self, command, signer, **files):
        key = signer.key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        done = self.openssl(*command.split(), signer=signer.pem, key=key, chain=signer.issuer.pem, **files)
        assert done.returncode == 0, done.stderr
        return done.stdout
