import asyncio
import random
import socket
import ssl

import pytest

from edge_diag.errors import UserError
from edge_diag.security import trust_list as trust_list_module
from edge_diag.security.certificates import (
    compute_thumbprint,
    encode_der,
    load_or_create_identity,
    read_certificates,
)
from edge_diag.security.trust_list import RejectionReason, TrustList, TrustStatus
from tests.support.certificates import build_revocation_list, issue_authority, issue_certificate


@pytest.fixture
def trust_list(tmp_path):
    return TrustList(tmp_path)


def test_server_identity_is_created_once_with_host_names(tmp_path):
    identity = load_or_create_identity(tmp_path, ["edge.plant.example", "192.0.2.7"])
    expected_hosts = [
        "EDGE.plant.example",
        "192.0.2.7",
        socket.gethostname(),
        "localhost",
        "127.0.0.1",
    ]
    assert identity.find_missing_hosts([*expected_hosts, "other"]) == ["other"]
    assert identity.uri == f"urn:{socket.gethostname()}:edge-diag"
    assert identity.path.stat().st_mode & 0o777 == 0o600
    assert load_or_create_identity(tmp_path, ["other"]).certificate == identity.certificate


async def test_server_identity_is_accepted_by_tls_client(tmp_path):
    identity = load_or_create_identity(tmp_path)
    server_context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    server_context.load_cert_chain(identity.path)
    client_context = ssl.create_default_context(cadata=encode_der(identity.certificate))
    async with await asyncio.start_server(
        lambda _, writer: writer.close(), "127.0.0.1", 0, ssl=server_context
    ) as server:
        reader, writer = await asyncio.open_connection(
            *server.sockets[0].getsockname(), ssl=client_context
        )
        assert await reader.read() == b""
        writer.close()
        await writer.wait_closed()


def test_trusted_client_is_never_an_authority(trust_list):
    client_with_ca_flag = issue_certificate("scada", ca=True)
    assert trust_list.trust(client_with_ca_flag.certificate) is TrustStatus.TRUSTED
    assert trust_list.check(client_with_ca_flag.certificate) is None
    assert (
        trust_list.check(issue_certificate("friend", client_with_ca_flag).certificate)
        is RejectionReason.UNKNOWN
    )
    held_authority = issue_authority("posing")
    trust_list.hold(held_authority.certificate)
    assert [trust_list.trust(held_authority.certificate) for _ in range(2)] == [
        TrustStatus.TRUSTED
    ] * 2


def test_authority_covers_only_signed_and_unrevoked_certificates(trust_list, tmp_path):
    root = issue_authority("plant")
    area = issue_authority("area", root)
    client, other = issue_certificate("client", area), issue_certificate("other", area)
    for issued in (root, area):
        assert trust_list.trust(issued.certificate) is TrustStatus.AUTHORITY
    assert trust_list.check(client.certificate) is None
    impostor = issue_authority("area", key_name="posing")
    assert (
        trust_list.check(issue_certificate("client", impostor).certificate)
        is RejectionReason.UNKNOWN
    )

    crl = tmp_path / "list.crl"
    crl.write_bytes(build_revocation_list(impostor, other))
    with pytest.raises(UserError, match="No trusted authority"):
        trust_list.revoke(crl)
    crl.write_bytes(build_revocation_list(area, client))
    assert trust_list.revoke(crl) == 1
    assert trust_list.check(client.certificate) is RejectionReason.BLOCKED
    assert trust_list.check(other.certificate) is None
    crl.write_bytes(build_revocation_list(root, area))
    trust_list.revoke(crl)
    assert trust_list.check(other.certificate) is RejectionReason.BLOCKED


def test_blocked_authority_blocks_whole_chain(trust_list):
    root = issue_authority("plant")
    area = issue_authority("area", root)
    for issued in (root, area):
        trust_list.trust(issued.certificate)
    trust_list.set_status(root.certificate, TrustStatus.BLOCKED)
    assert (
        trust_list.check(issue_certificate("client", area).certificate) is RejectionReason.BLOCKED
    )


def test_trust_does_not_override_expiry_or_weak_key(trust_list):
    old, weak, expired_authority = (
        issue_certificate("old", days=-1),
        issue_certificate("weak", bits=1024),
        issue_authority("area", days=-1),
    )
    for issued in (old, weak, expired_authority):
        trust_list.trust(issued.certificate)
    assert trust_list.check(old.certificate) is RejectionReason.OUT_OF_DATE
    assert trust_list.check(weak.certificate) is RejectionReason.WEAK
    assert (
        trust_list.check(issue_certificate("client", expired_authority).certificate)
        is RejectionReason.OUT_OF_DATE
    )


def test_held_certificates_are_bounded_and_found_by_formatted_thumbprint(trust_list, monkeypatch):
    monkeypatch.setattr(trust_list_module, "MAX_HELD", 3)
    for number in range(6):
        trust_list.hold(issue_certificate(f"client {number}").certificate)
    first, _, _ = trust_list.list_certificates(TrustStatus.HELD)
    assert trust_list.find(bytes.fromhex(compute_thumbprint(first)).hex(":").upper()) == first
    for prefix, cause in (("", "too short"), ("../../own.pem-000", "no thumbprint")):
        with pytest.raises(UserError, match=cause):
            trust_list.find(prefix)


@pytest.mark.filterwarnings("ignore::UserWarning")  # cryptography warns of odd fields
def test_corrupt_certificate_raises_user_error_or_is_untrusted(trust_list, tmp_path):
    rng, path, rejected_count = random.Random(1), tmp_path / "client.der", 0
    trust_list.trust((root := issue_authority("plant")).certificate)
    content = issue_certificate("client", root).encode_der()
    for _ in range(500):
        offset = rng.randrange(len(content) - 262)  # before the signature
        path.write_bytes(
            content[:offset]
            + bytes([content[offset] ^ rng.randrange(1, 256)])
            + content[offset + 1 :]
        )
        try:
            assert trust_list.check(*read_certificates(path))
        except UserError:
            rejected_count += 1
    assert rejected_count > 50
