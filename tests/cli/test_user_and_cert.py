import pytest

from edge_diag.security.accounts import Accounts
from edge_diag.security.certificates import (
    compute_thumbprint,
    load_or_create_identity,
    read_certificates,
)
from edge_diag.security.trust_list import RejectionReason, TrustList
from tests.support.certificates import (
    PEM,
    build_revocation_list,
    issue_authority,
    issue_certificate,
)
from tests.support.engine_harness import write_config


@pytest.fixture
def run(tmp_path, run_cli):
    config = write_config(tmp_path, {"opcua.host_names": ["edge.plant.example"]})

    def run_command(group, name, *arguments, **options):
        return run_cli(group, name, config, *arguments, **options).output

    return run_command


@pytest.mark.parametrize("piped", ["my password", "my password\n", "\ufeffmy password\r\n"])
async def test_user_add_reads_password_from_stdin_without_echo(run, tmp_path, piped):
    assert "my password" not in run("user", "add", "anna", "--role", "Operator", input=piped)
    assert await Accounts(tmp_path / "state").verify("anna", "my password")


async def test_user_commands_add_change_and_remove_account(run, tmp_path):
    assert "No accounts" in run("user", "list")
    assert "at least 8" in run("user", "add", "anna", "--role", "viewer", input="", exit_code=1)
    run("user", "add", "anna", "--role", "viewer", "--generate")
    password = run("user", "password", "anna", "--generate").split()[-1]
    assert await Accounts(tmp_path / "state").verify("anna", password)
    run("user", "role", "anna", "engineer")
    assert run("user", "list") == "anna  engineer\n"
    run("user", "remove", "anna")
    assert "no account 'anna'" in run("user", "remove", "anna", exit_code=1)


def test_cert_commands_escape_trust_block_and_remove_held_client(run, tmp_path):
    trust_list, client = (
        TrustList(tmp_path / "state"),
        issue_certificate("WinCC\n\x1b[2Jtrusted").certificate,
    )
    trust_list.hold(client)
    listing = run("cert", "list")
    assert f"held       {compute_thumbprint(client)}" in listing and "edge.plant.example" in listing
    assert "WinCC??[2Jtrusted" in listing
    run("cert", "trust", compute_thumbprint(client)[:8].upper())
    assert trust_list.check(client) is None
    run("cert", "block", compute_thumbprint(client))
    assert trust_list.check(client) is RejectionReason.BLOCKED
    run("cert", "remove", compute_thumbprint(client))
    assert "no thumbprint" in run("cert", "trust", compute_thumbprint(client), exit_code=1)


def test_cert_commands_load_authority_and_revocation_list_from_files(run, tmp_path):
    root, path = issue_authority("plant"), tmp_path / "ca.pem"
    trust_list, client = TrustList(tmp_path / "state"), issue_certificate("runtime", root)
    path.write_bytes(b"\xef\xbb\xbf" + root.certificate.public_bytes(PEM).replace(b"\n", b"\r\n"))
    assert run("cert", "trust", path).startswith("authority")
    assert trust_list.check(client.certificate) is None
    assert "not a revocation list" in run("cert", "revoke", path, exit_code=1)
    path.write_bytes(build_revocation_list(root, client))
    assert "not a certificate" in run("cert", "trust", path, exit_code=1)
    run("cert", "revoke", path)
    assert trust_list.check(client.certificate) is RejectionReason.BLOCKED


def test_cert_commands_export_renew_and_install_server_certificate(run, tmp_path):
    state, path, key = tmp_path / "state", tmp_path / "server.pem", tmp_path / "key.pem"
    run("cert", "export", "-o", path)
    first = load_or_create_identity(state)
    assert read_certificates(path) == [first.certificate] and "PRIVATE" not in path.read_text()
    run("cert", "export", "-o", first.path, exit_code=1)
    run("cert", "renew", input="n\n", exit_code=1)
    assert load_or_create_identity(state).certificate == first.certificate
    run("cert", "renew", "--yes")
    assert load_or_create_identity(state).certificate != first.certificate

    issued = issue_certificate("edge", issue_authority("plant"))
    key.write_bytes(issued.encode_key(PEM))
    assert "does not belong" in run("cert", "install", path, key, exit_code=1)
    path.write_bytes(issued.encode_der())
    run("cert", "install", path, key)
    assert load_or_create_identity(state).certificate == issued.certificate
