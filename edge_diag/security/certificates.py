"""The server's certificate and key for OPC UA and TLS, and helpers for X.509 files."""

import fcntl
import ipaddress
import socket
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from edge_diag.common.private_files import lock_directory, write_private_file
from edge_diag.errors import UserError

LIFETIME = timedelta(days=3650)  # a plant PC is offline, and an expiry would disconnect SCADA
MIN_KEY_BITS = 2048
MAX_FILE_BYTES = 1 << 20
_SIOCGIFADDR = 0x8915

PARSE_ERRORS = (
    ValueError,
    TypeError,
    KeyError,
    UnsupportedAlgorithm,
    x509.InvalidVersion,
    x509.DuplicateExtension,
    x509.UnsupportedGeneralNameType,
)
"""The exceptions that `cryptography` raises for malformed input."""


class Identity(NamedTuple):
    certificate: x509.Certificate
    key: rsa.RSAPrivateKey
    path: Path  # key and certificate in PEM, as `ssl.SSLContext.load_cert_chain` takes them

    @property
    def uri(self) -> str:
        return get_application_uri(self.certificate)

    def list_host_names(self) -> list[str]:
        """Return the DNS names and IP addresses that the certificate covers."""
        names = _get_alternative_names(self.certificate)
        return [
            str(name.value) for name in names if isinstance(name, x509.DNSName | x509.IPAddress)
        ]

    def find_missing_hosts(self, hosts: Iterable[str]) -> list[str]:
        """Return those of `hosts` that the certificate does not cover."""
        covered_hosts = {name.lower() for name in self.list_host_names()}
        return [host for host in hosts if host.lower() not in covered_hosts]


def load_or_create_identity(state_dir: Path, hosts: Iterable[str] = ()) -> Identity:
    """Return the stored identity. If there is none, create it for this machine and `hosts`."""
    path = _get_identity_path(state_dir)
    with lock_directory(path.parent):
        if not path.exists():
            return renew_identity(state_dir, hosts)
    return _read_identity(path, path)


def read_stored_identity(state_dir: Path) -> Identity | None:
    """Return the service's identity, or None if none has been created."""
    path = _get_identity_path(state_dir)
    try:
        return _read_identity(path, path) if path.exists() else None
    except UserError:
        raise UserError(
            f"{path} is damaged. Restore it from a backup, or replace it with "
            "`edge-diag cert renew`."
        ) from None


def renew_identity(state_dir: Path, hosts: Iterable[str]) -> Identity:
    """Replace the stored identity with a new self-signed one."""
    key = rsa.generate_private_key(public_exponent=65537, key_size=MIN_KEY_BITS)
    return _save_identity(state_dir, key, [_build_self_signed_certificate(key, hosts)])


def install_identity(state_dir: Path, certificate_file: Path, key_file: Path) -> Identity:
    """Replace the stored identity with a certificate that the plant's authority issued."""
    key = _read_identity(certificate_file, key_file).key
    return _save_identity(state_dir, key, read_certificates(certificate_file))


def read_certificates(path: Path) -> list[x509.Certificate]:
    """Return the certificate of a DER file, or all certificates of a PEM file."""
    content = read_certificate_file(path)
    try:
        if b"-----BEGIN" in content:
            certificates = x509.load_pem_x509_certificates(content)
        else:
            certificates = [x509.load_der_x509_certificate(content)]
        for certificate in certificates:  # these fields are parsed lazily
            _ = certificate.subject, certificate.issuer, certificate.extensions
            certificate.public_key()
    except PARSE_ERRORS:
        raise UserError(f"{path} is not a certificate. Export it as DER or PEM.") from None
    return certificates


def read_certificate_file(path: Path) -> bytes:
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise UserError(f"{path} is larger than 1 MB, the limit for a certificate or key file.")
    return content


def encode_der(certificate: x509.Certificate) -> bytes:
    return certificate.public_bytes(serialization.Encoding.DER)


def compute_thumbprint(certificate: x509.Certificate) -> str:
    """Return the SHA-1 fingerprint that OPC UA clients show. It is not used to authenticate."""
    return certificate.fingerprint(hashes.SHA1()).hex()


def get_application_uri(certificate: x509.Certificate) -> str:
    names = _get_alternative_names(certificate)
    return next(
        (name.value for name in names if isinstance(name, x509.UniformResourceIdentifier)), ""
    )


def is_within_validity(certificate: x509.Certificate) -> bool:
    return certificate.not_valid_before_utc <= datetime.now(UTC) <= certificate.not_valid_after_utc


def _get_alternative_names(certificate: x509.Certificate) -> list[x509.GeneralName]:
    try:
        return list(
            certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        )
    except x509.ExtensionNotFound:
        return []


def _get_identity_path(state_dir: Path) -> Path:
    return state_dir / "certificates" / "own.pem"


def _read_identity(certificate_file: Path, key_file: Path) -> Identity:
    certificate = read_certificates(certificate_file)[0]
    try:
        key = serialization.load_pem_private_key(read_certificate_file(key_file), password=None)
    except PARSE_ERRORS:
        raise UserError(f"{key_file} must hold a private key in PEM, with no password.") from None
    if not isinstance(key, rsa.RSAPrivateKey) or key.key_size < MIN_KEY_BITS:
        raise UserError(f"OPC UA needs an RSA key of {MIN_KEY_BITS} bits or more: {key_file}")
    if key.public_key() != certificate.public_key():
        raise UserError(f"The key in {key_file} does not belong to {certificate_file}.")
    if not get_application_uri(certificate):
        raise UserError(
            f"{certificate_file} has no URI among its alternative names, and OPC UA needs one, "
            "such as urn:HOST:edge-diag. Have it issued again."
        )
    return Identity(certificate, key, certificate_file)


def _save_identity(
    state_dir: Path, key: rsa.RSAPrivateKey, chain: list[x509.Certificate]
) -> Identity:
    """Write `key` and `chain` to one file, so that a crash cannot leave them mismatched."""
    pem = serialization.Encoding.PEM
    content = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    write_private_file(
        _get_identity_path(state_dir),
        content + b"".join(certificate.public_bytes(pem) for certificate in chain),
    )
    return Identity(chain[0], key, _get_identity_path(state_dir))


def _build_self_signed_certificate(
    key: rsa.RSAPrivateKey, hosts: Iterable[str]
) -> x509.Certificate:
    """Return a certificate with the fields that OPC UA Part 6, 6.2.2 requires."""
    machine = socket.gethostname().encode("ascii", "ignore").decode() or "localhost"
    names = dict.fromkeys(
        [machine, *hosts, "localhost", "127.0.0.1", "::1", *_iterate_local_addresses()]
    )
    subject = x509.Name(
        [
            x509.NameAttribute(NameOID.COMMON_NAME, f"edge-diag@{machine}"[:64]),
            x509.NameAttribute(NameOID.ORGANIZATION_NAME, "edge-diag"),
        ]
    )
    uri = x509.UniformResourceIdentifier(f"urn:{machine}:edge-diag")
    usage = x509.KeyUsage(
        digital_signature=True,
        content_commitment=True,
        key_encipherment=True,
        data_encipherment=True,
        key_agreement=False,
        key_cert_sign=True,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    purposes = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    public_key = key.public_key()
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder(subject, subject, public_key, x509.random_serial_number())
        .not_valid_before(now - timedelta(days=2))  # allows for clock skew
        .not_valid_after(now + LIFETIME)
        .add_extension(x509.SubjectAlternativeName([uri, *map(_make_general_name, names)]), False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), True)
        .add_extension(usage, True)
        .add_extension(x509.ExtendedKeyUsage(purposes), False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public_key), False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(public_key), False)
        .sign(key, hashes.SHA256())
    )


def _make_general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _iterate_local_addresses() -> Iterator[str]:
    """Yield each interface's IPv4 address, so that the certificate covers `host = "0.0.0.0"`.

    The addresses come from the kernel, because a plant network often has no DNS.
    """
    with suppress(OSError), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp_socket:
        for _, interface in socket.if_nameindex():
            with suppress(OSError):  # the interface has no address
                response = fcntl.ioctl(
                    udp_socket, _SIOCGIFADDR, interface.encode().ljust(40, b"\0")
                )
                yield socket.inet_ntoa(response[20:24])
