"""The `cert` commands."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge_diag.cli.options import config_argument

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

    from edge_diag.security.certificates import Identity
    from edge_diag.security.trust_list import TrustList
    from edge_diag.settings.config import Config

_FILE_PATH = click.Path(path_type=Path, dir_okay=False)

_certificate_argument = click.argument("reference", metavar="THUMBPRINT|FILE")


@click.group()
def command() -> None:
    """Decide which OPC UA clients may connect, and manage the server's own certificate.

    A running service applies changes of trust immediately, also to open sessions.
    """


@command.command("list")
@config_argument
def list_certificates(config: Path) -> None:
    """Show the server's certificate, and every client's and authority's."""
    from edge_diag.security.trust_list import TrustList, TrustStatus

    settings = _load_config(config)
    click.echo(f"server     {_format_identity(_load_identity(settings))}")
    trust_list = TrustList(settings.service.state_dir)
    for status in TrustStatus:
        for certificate in trust_list.list_certificates(status):
            click.echo(f"{status:10} {_format_certificate(certificate)}")
    if trust_list.list_certificates(TrustStatus.HELD):
        click.echo(
            "\nCompare a held thumbprint with the one that the client itself shows, then:\n"
            f"  edge-diag cert trust {config} THUMBPRINT"
        )


@command.command("trust")
@config_argument
@_certificate_argument
def trust_certificates(config: Path, reference: str) -> None:
    """Trust a held client, or the clients or authorities in a DER or PEM file."""
    from edge_diag.security.trust_list import TrustStatus

    trust_list, certificates = _resolve_certificates(config, reference)
    for certificate in certificates:
        status = trust_list.trust(certificate)
        click.echo(f"{status:10} {_format_certificate(certificate)}")
        if status is TrustStatus.TRUSTED and (reason := trust_list.check(certificate)):
            click.echo(f"It is still refused: {reason.value}.", err=True)


@command.command("block")
@config_argument
@_certificate_argument
def block_certificate(config: Path, reference: str) -> None:
    """Refuse a client, even if a trusted authority issued its certificate."""
    from edge_diag.security.trust_list import TrustStatus

    trust_list, (certificate, *_) = _resolve_certificates(config, reference)
    trust_list.set_status(certificate, TrustStatus.BLOCKED)
    click.echo(f"blocked    {_format_certificate(certificate)}")


@command.command("remove")
@config_argument
@_certificate_argument
def remove_certificate(config: Path, reference: str) -> None:
    """Remove a client or an authority from the trust list."""
    trust_list, (certificate, *_) = _resolve_certificates(config, reference)
    trust_list.set_status(certificate, None)
    click.echo(f"removed    {_format_certificate(certificate)}")
    if trust_list.check(certificate) is None:
        click.echo(
            "It is still trusted through its authority. `edge-diag cert block` refuses it.",
            err=True,
        )


@command.command("revoke")
@config_argument
@click.argument("crl", type=_FILE_PATH)
def apply_revocation_list(config: Path, crl: Path) -> None:
    """Apply a trusted authority's revocation list, replacing its previous one."""
    from edge_diag.security.trust_list import TrustList

    revoked_count = TrustList(_load_config(config).service.state_dir).revoke(crl)
    click.echo(f"Certificates revoked by this authority: {revoked_count}.")


@command.command("export")
@config_argument
@click.option("-o", "--output", required=True, type=_FILE_PATH, help="A .der or .pem file.")
def export_certificate(config: Path, output: Path) -> None:
    """Write the server's certificate, without its key, for clients to trust."""
    from cryptography.hazmat.primitives.serialization import Encoding

    from edge_diag.common.files import atomic_write, check_output_is_not_input

    identity = _load_identity(_load_config(config))
    check_output_is_not_input(output, [config, identity.path])
    encoding = Encoding.PEM if output.suffix.lower() == ".pem" else Encoding.DER
    with atomic_write(output) as file:
        file.write(identity.certificate.public_bytes(encoding))
    click.echo(f"Wrote {output}: {_format_certificate(identity.certificate)}")


@command.command("renew")
@config_argument
@click.confirmation_option(prompt="Every client will have to trust the new certificate. Continue?")
def renew_certificate(config: Path) -> None:
    """Create a new server certificate for the current host names."""
    from edge_diag.security.certificates import renew_identity

    settings = _load_config(config)
    _print_new_identity(
        renew_identity(settings.service.state_dir, settings.list_certificate_names())
    )


@command.command("install")
@config_argument
@click.argument("certificate", type=_FILE_PATH)
@click.argument("key", type=_FILE_PATH)
def install_certificate(config: Path, certificate: Path, key: Path) -> None:
    """Use a server CERTIFICATE from the plant's own authority, with its KEY in PEM."""
    from edge_diag.security.certificates import install_identity

    _print_new_identity(install_identity(_load_config(config).service.state_dir, certificate, key))


def _load_config(config: Path) -> "Config":
    from edge_diag.settings.loader import load_config

    return load_config(config)


def _load_identity(settings: "Config") -> "Identity":
    from edge_diag.security.certificates import load_or_create_identity

    return load_or_create_identity(settings.service.state_dir, settings.list_certificate_names())


def _resolve_certificates(config: Path, reference: str) -> "tuple[TrustList, list[Certificate]]":
    from edge_diag.security.certificates import read_certificates
    from edge_diag.security.trust_list import TrustList

    trust_list = TrustList(_load_config(config).service.state_dir)
    is_file = Path(reference).is_file()
    return trust_list, read_certificates(Path(reference)) if is_file else [
        trust_list.find(reference)
    ]


def _print_new_identity(identity: "Identity") -> None:
    click.echo(f"server     {_format_identity(identity)}\nRestart the service to use it.")


def _format_identity(identity: "Identity") -> str:
    host_names = ", ".join(identity.list_host_names())
    return f"{_format_certificate(identity.certificate)}\n{'':10} for {host_names}"


def _format_certificate(certificate: "Certificate") -> str:
    from edge_diag.security.certificates import compute_thumbprint, get_application_uri

    # These fields are untrusted, and must not inject terminal escape sequences or line breaks.
    text = f"{certificate.subject.rfc4514_string()}  {get_application_uri(certificate)}"[:200]
    printable_text = "".join(character if character.isprintable() else "?" for character in text)
    expiry = f"{certificate.not_valid_after_utc:%Y-%m-%d}"
    return f"{compute_thumbprint(certificate)}  until {expiry}  {printable_text}"
