"""The `user` commands."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge_diag.cli.options import config_argument
from edge_diag.errors import UserError
from edge_diag.security.roles import Role

if TYPE_CHECKING:
    from edge_diag.security.accounts import Accounts

_ROLE_CHOICE = click.Choice([role.name.lower() for role in Role], case_sensitive=False)

_generate_option = click.option(
    "--generate", is_flag=True, help="Generate a password and print it."
)


@click.group()
def command() -> None:
    """Manage the accounts for OPC UA and the console. Changes apply immediately.

    A password is prompted for, or read from the first line of a pipe. It is never an argument.
    """


@command.command("add")
@config_argument
@click.argument("name")
@click.option(
    "--role",
    type=_ROLE_CHOICE,
    required=True,
    help="A viewer reads, an operator also commands, and an engineer also changes models.",
)
@_generate_option
def add_account(config: Path, name: str, role: str, generate: bool) -> None:
    """Add the account NAME."""
    accounts = _open_accounts(config)
    password = _obtain_password(generate)
    accounts.add(name, Role[role.upper()], password)
    click.echo(f"Added {name} as {role}." + f" Password: {password}" * generate)


@command.command("password")
@config_argument
@click.argument("name")
@_generate_option
def set_password(config: Path, name: str, generate: bool) -> None:
    """Give NAME a new password, and end its open sessions."""
    accounts = _open_accounts(config)
    password = _obtain_password(generate)
    accounts.set_password(name, password)
    click.echo(f"Changed the password of {name}." + f" Password: {password}" * generate)


@command.command("role")
@config_argument
@click.argument("name")
@click.argument("role", type=_ROLE_CHOICE)
def set_role(config: Path, name: str, role: str) -> None:
    """Give NAME another role, also in its open sessions."""
    _open_accounts(config).set_role(name, Role[role.upper()])
    click.echo(f"{name} now has the {role} role.")


@command.command("remove")
@config_argument
@click.argument("name")
def remove_account(config: Path, name: str) -> None:
    """Remove NAME, and end its open sessions."""
    _open_accounts(config).remove(name)
    click.echo(f"Removed {name}.")


@command.command("list")
@config_argument
def list_accounts(config: Path) -> None:
    """List the accounts and their roles."""
    roles = _open_accounts(config).get_roles()
    for name, role in roles.items():
        click.echo(f"{name:{max(map(len, roles))}}  {role.name.lower()}")
    if not roles:
        click.echo(f"No accounts. Add one: edge-diag user add {config} NAME --role operator")


def _open_accounts(config: Path) -> "Accounts":
    from edge_diag.security.accounts import Accounts
    from edge_diag.settings.loader import load_config

    return Accounts(load_config(config).service.state_dir)


def _obtain_password(generate: bool) -> str:
    from edge_diag.security.accounts import generate_password

    if generate:
        return generate_password()
    if sys.stdin.isatty():
        return str(click.prompt("Password", hide_input=True, confirmation_prompt=True))
    try:
        return sys.stdin.buffer.readline(1024).decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise UserError("The piped password is not UTF-8 text. Save it as UTF-8.") from None
