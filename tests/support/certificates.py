"""Client and authority certificates for tests."""

import itertools
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

CLIENT_URI = "urn:example:scada"
DER, PEM = serialization.Encoding.DER, serialization.Encoding.PEM

_serials = itertools.count(1)


class IssuedCertificate(NamedTuple):
    certificate: x509.Certificate
    key: rsa.RSAPrivateKey

    def encode_der(self):
        return self.certificate.public_bytes(DER)

    def encode_key(self, encoding=DER):
        encryption = serialization.NoEncryption()
        return self.key.private_bytes(encoding, serialization.PrivateFormat.PKCS8, encryption)


@cache
def _get_cached_key(name, bits):
    return rsa.generate_private_key(65537, bits)


def issue_certificate(
    name, signer=None, *, ca=False, uri=CLIENT_URI, days=30, bits=2048, key_name=None
):
    """Return a certificate, self-signed without `signer`. Clients share one key, to save time."""
    key = _get_cached_key(key_name or (name if ca else "client"), bits)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    issuer = signer.certificate.subject if signer else subject
    now = datetime.now(UTC)
    builder = (
        x509.CertificateBuilder(issuer, subject, key.public_key(), next(_serials))
        .not_valid_before(now - timedelta(days=10))
        .not_valid_after(now + timedelta(days=days))
        .add_extension(x509.BasicConstraints(ca, None), True)
    )
    if uri:
        names = x509.SubjectAlternativeName([x509.UniformResourceIdentifier(uri)])
        builder = builder.add_extension(names, False)
    return IssuedCertificate(builder.sign(signer.key if signer else key, hashes.SHA256()), key)


def issue_authority(name, signer=None, **options):
    return issue_certificate(name, signer, ca=True, uri=None, **options)


def build_revocation_list(signer, *revoked):
    now = datetime.now(UTC)
    entries = [
        x509.RevokedCertificateBuilder(issued.certificate.serial_number, now).build()
        for issued in revoked
    ]
    builder = x509.CertificateRevocationListBuilder(
        signer.certificate.subject, now, now + timedelta(days=1), revoked_certificates=entries
    )
    return builder.sign(signer.key, hashes.SHA256()).public_bytes(PEM)
