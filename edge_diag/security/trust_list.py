"""The OPC UA client trust list. It is read at each check, so changes apply immediately."""

from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, StrEnum
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from edge_diag.common.private_files import write_private_file
from edge_diag.errors import UserError
from edge_diag.security.certificates import (
    MIN_KEY_BITS,
    PARSE_ERRORS,
    compute_thumbprint,
    encode_der,
    get_application_uri,
    is_within_validity,
    read_certificate_file,
    read_certificates,
)

MAX_HELD = 100
MAX_CHAIN = 5
MIN_THUMBPRINT_DIGITS = 8


class TrustStatus(StrEnum):
    """Each value names a directory of DER files, which are named by thumbprint."""

    HELD = "held"  # has tried to connect, and awaits a decision
    TRUSTED = "trusted"
    AUTHORITY = "authority"  # the certificates that it issues are trusted
    BLOCKED = "blocked"  # refused, even if a trusted authority issued it


class RejectionReason(Enum):
    """The reason for rejecting a certificate."""

    UNKNOWN = "it is held until `edge-diag cert trust` is run for it"
    BLOCKED = "it is blocked, or its authority has revoked it"
    OUT_OF_DATE = "it has expired or is not yet valid: check both clocks"
    WEAK = f"its key is not RSA of {MIN_KEY_BITS} bits or more"


class TrustList:
    def __init__(self, state_dir: Path) -> None:
        self._directory = state_dir / "certificates"

    def list_certificates(self, status: TrustStatus) -> list[x509.Certificate]:
        """Return the certificates with `status`, oldest first."""
        return [
            certificate for path in self._list_files(status) for certificate in _read_if_valid(path)
        ]

    def find(self, thumbprint_prefix: str) -> x509.Certificate:
        """Return the certificate with `thumbprint_prefix`, ignoring case, colons and spaces."""
        prefix = "".join(filter(str.isalnum, thumbprint_prefix)).lower()
        certificates = {
            certificate for status in TrustStatus for certificate in self.list_certificates(status)
        }
        matches = [
            certificate
            for certificate in certificates
            if compute_thumbprint(certificate).startswith(prefix)
        ]
        if len(prefix) < MIN_THUMBPRINT_DIGITS or len(matches) > 1:
            raise UserError(
                f"{thumbprint_prefix!r} is not a file, and is too short for a thumbprint. "
                f"Give at least {MIN_THUMBPRINT_DIGITS} digits, enough to identify one certificate."
            )
        if not matches:
            raise UserError(
                f"{thumbprint_prefix!r} is no file and no thumbprint of `edge-diag cert list`."
            )
        return matches[0]

    def set_status(self, certificate: x509.Certificate, status: TrustStatus | None) -> None:
        """Set the only status of `certificate`. None removes it from the list."""
        if status:
            write_private_file(
                self._get_certificate_path(certificate, status), encode_der(certificate)
            )
        for other_status in TrustStatus:
            if other_status is not status:
                self._get_certificate_path(certificate, other_status).unlink(missing_ok=True)

    def trust(self, certificate: x509.Certificate) -> TrustStatus:
        """Trust `certificate`. A client never becomes an authority, even with the CA flag set."""
        is_client = get_application_uri(certificate) or self._has_status(
            certificate, TrustStatus.HELD
        )
        is_client = is_client or self._has_status(certificate, TrustStatus.TRUSTED)
        status = (
            TrustStatus.TRUSTED if is_client or not _is_ca(certificate) else TrustStatus.AUTHORITY
        )
        self.set_status(certificate, status)
        return status

    def revoke(self, crl_file: Path) -> int:
        """Replace an authority's revocation list with `crl_file`, and return its entry count."""
        content = read_certificate_file(crl_file)
        try:
            is_pem = b"-----BEGIN" in content
            crl = (x509.load_pem_x509_crl if is_pem else x509.load_der_x509_crl)(content)
            issuer = crl.issuer
        except PARSE_ERRORS:
            raise UserError(f"{crl_file} is not a revocation list in DER or PEM.") from None
        for authority in self.list_certificates(TrustStatus.AUTHORITY):
            key = authority.public_key()
            signing_key_types = rsa.RSAPublicKey | ec.EllipticCurvePublicKey
            if (
                authority.subject == issuer
                and isinstance(key, signing_key_types)
                and crl.is_signature_valid(key)
            ):
                write_private_file(
                    self._get_crl_path(authority), crl.public_bytes(serialization.Encoding.DER)
                )
                return len(crl)
        raise UserError(f"No trusted authority has signed {crl_file}. Trust its authority first.")

    def check(self, certificate: x509.Certificate) -> RejectionReason | None:
        """Return the reason to reject `certificate`, or None if it is trusted."""
        key = certificate.public_key()
        if not isinstance(key, rsa.RSAPublicKey) or key.key_size < MIN_KEY_BITS:
            return RejectionReason.WEAK
        issuers = list(self._iterate_issuers(certificate))
        links = zip([certificate, *issuers], issuers, strict=False)
        is_blocked = any(
            self._has_status(candidate, TrustStatus.BLOCKED)
            for candidate in [certificate, *issuers]
        )
        if is_blocked or any(self._is_revoked(*link) for link in links):
            return RejectionReason.BLOCKED
        if not issuers and not self._has_status(certificate, TrustStatus.TRUSTED):
            return RejectionReason.UNKNOWN
        return (
            None
            if all(map(is_within_validity, [certificate, *issuers]))
            else RejectionReason.OUT_OF_DATE
        )

    def hold(self, certificate: x509.Certificate) -> None:
        """Store an unknown client's certificate for review, evicting the oldest over `MAX_HELD`."""
        if not self._has_status(certificate, TrustStatus.HELD):
            write_private_file(
                self._get_certificate_path(certificate, TrustStatus.HELD), encode_der(certificate)
            )
            for path in self._list_files(TrustStatus.HELD)[:-MAX_HELD]:
                path.unlink(missing_ok=True)

    def _iterate_issuers(self, certificate: x509.Certificate) -> Iterator[x509.Certificate]:
        """Yield the trusted or blocked authorities in the issuer chain, nearest first."""
        trusted = sorted(
            self.list_certificates(TrustStatus.AUTHORITY), key=is_within_validity, reverse=True
        )
        authorities = self.list_certificates(TrustStatus.BLOCKED) + trusted
        for _ in range(MAX_CHAIN):
            issuer = next(
                (candidate for candidate in authorities if _is_issued_by(certificate, candidate)),
                None,
            )
            if issuer is None or issuer == certificate:
                return
            yield (certificate := issuer)

    def _is_revoked(self, certificate: x509.Certificate, issuer: x509.Certificate) -> bool:
        try:
            crl = x509.load_der_x509_crl(self._get_crl_path(issuer).read_bytes())
        except FileNotFoundError:
            return False
        except ValueError:  # fail closed: the corrupt list may have revoked it
            return True
        return crl.get_revoked_certificate_by_serial_number(certificate.serial_number) is not None

    def _has_status(self, certificate: x509.Certificate, status: TrustStatus) -> bool:
        return certificate in _read_if_valid(self._get_certificate_path(certificate, status))

    def _list_files(self, status: TrustStatus) -> list[Path]:
        """Return the DER files, oldest first. Unlike a glob, fail on an unreadable directory."""
        try:
            files = [path for path in (self._directory / status).iterdir() if path.suffix == ".der"]
        except FileNotFoundError:
            return []
        return sorted(files, key=_get_mtime_ns)

    def _get_certificate_path(self, certificate: x509.Certificate, status: TrustStatus) -> Path:
        return self._directory / status / f"{compute_thumbprint(certificate)}.der"

    def _get_crl_path(self, authority: x509.Certificate) -> Path:
        return self._get_certificate_path(authority, TrustStatus.AUTHORITY).with_suffix(".crl")


def _get_mtime_ns(path: Path) -> int:
    with suppress(FileNotFoundError):
        return path.stat().st_mtime_ns
    return 0


def _read_if_valid(path: Path) -> list[x509.Certificate]:
    with suppress(FileNotFoundError, UserError):
        return read_certificates(path)
    return []


def _is_ca(certificate: x509.Certificate) -> bool:
    with suppress(x509.ExtensionNotFound):
        return certificate.extensions.get_extension_for_class(x509.BasicConstraints).value.ca
    return False


def _is_issued_by(certificate: x509.Certificate, authority: x509.Certificate) -> bool:
    with suppress(InvalidSignature, *PARSE_ERRORS):
        certificate.verify_directly_issued_by(authority)
        return True
    return False
