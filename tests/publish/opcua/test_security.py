from unittest.mock import AsyncMock

import pytest
from asyncua import Client, ua
from asyncua.crypto import security_policies as policies
from asyncua.ua import MessageSecurityMode as Mode
from asyncua.ua import Variant
from asyncua.ua.ua_binary import struct_to_binary
from structlog.testing import capture_logs

from edge_diag.security.accounts import Accounts
from edge_diag.security.roles import Role
from edge_diag.security.trust_list import TrustStatus
from tests.support.certificates import issue_authority, issue_certificate
from tests.support.opcua import (
    PASSWORD,
    NotificationCollector,
    get_node,
    read_tag,
    write_tag,
)

SETPOINT = "tanks.Control.level.Setpoint"
errors = ua.uaerrors


async def test_default_endpoints_are_encrypted_logins_on_loopback(default_server):
    assert default_server.url.startswith("opc.tcp://127.0.0.1:")
    endpoints = await Client(default_server.url).connect_and_get_server_endpoints()
    assert [(e.SecurityPolicyUri.split("#")[1], e.SecurityMode) for e in endpoints] == [
        ("Basic256Sha256", Mode.SignAndEncrypt),
        ("Aes128_Sha256_RsaOaep", Mode.SignAndEncrypt),
        ("Aes256_Sha256_RsaPss", Mode.SignAndEncrypt),
    ]
    logins = {token.TokenType for e in endpoints for token in e.UserIdentityTokens}
    assert logins == {ua.UserTokenType.UserName}
    assert {e.EndpointUrl for e in endpoints} == {default_server.url}


@pytest.mark.parametrize(
    "policy",
    [policies.SecurityPolicyAes128Sha256RsaOaep, policies.SecurityPolicyAes256Sha256RsaPss],
)
async def test_newer_policies_work_and_renew_keys(default_server, policy):
    async with await default_server.make_secure_client(policy=policy) as client:
        await client.open_secure_channel(renew=True)
        assert await write_tag(client, SETPOINT, Variant.double(14.0)) == "Good"


async def test_unoffered_security_options_are_rejected(default_server):
    with pytest.raises(errors.BadSecurityPolicyRejected):
        await (await default_server.make_client("operator")).connect()
    with pytest.raises(errors.BadIdentityTokenRejected):
        await (await default_server.make_secure_client(None)).connect()
    with pytest.raises(errors.BadUserAccessDenied):
        await (await default_server.make_secure_client("admin")).connect()
    with pytest.raises(errors.BadUserAccessDenied):
        await (await default_server.make_secure_client(password="wrong password")).connect()
    signing = await default_server.make_secure_client()
    credentials = (
        default_server.client_identity.encode_der(),
        default_server.client_identity.encode_key(),
    )
    server_certificate = signing.security_policy.peer_certificate
    await signing.set_security(
        policies.SecurityPolicyBasic256Sha256,
        *credentials,
        server_certificate=server_certificate,
        mode=Mode.Sign,
    )
    with pytest.raises(errors.BadSecurityChecksFailed):
        await signing.connect()


async def test_requests_are_rejected_before_login(default_server):
    client = await default_server.make_secure_client()
    await client.connect_sessionless()
    with pytest.raises(errors.BadSessionIdInvalid):
        await client.uaclient.protocol.send_request(ua.ReadRequest(), 30)
    await client.create_session()
    with pytest.raises(errors.BadSessionNotActivated):
        await client.uaclient.protocol.send_request(ua.ReadRequest(), 30)
    await client.disconnect()


async def test_unknown_certificate_is_held_until_trusted(default_server):
    unknown_identity = issue_certificate("unknown_identity")
    with pytest.raises(errors.BadCertificateUntrusted):
        await (await default_server.make_secure_client(identity=unknown_identity)).connect()
    assert default_server.trust_list.list_certificates(TrustStatus.HELD) == [
        unknown_identity.certificate
    ]
    default_server.trust_list.trust(unknown_identity.certificate)
    async with await default_server.make_secure_client(identity=unknown_identity) as client:
        assert await read_tag(client, SETPOINT) == (12, "Good")


async def test_trusted_certificate_is_rejected_without_its_key(default_server):
    copied = default_server.client_identity._replace(key=issue_authority("plant").key)
    with pytest.raises(errors.BadSecurityChecksFailed):
        await (await default_server.make_secure_client(identity=copied)).connect()


async def test_issued_certificate_is_trusted_until_blocked(default_server):
    default_server.trust_list.trust((root := issue_authority("plant")).certificate)
    runtime = issue_certificate("runtime", root)
    async with await default_server.make_secure_client(identity=runtime) as client:
        default_server.trust_list.set_status(runtime.certificate, TrustStatus.BLOCKED)
        with pytest.raises(errors.BadSessionIdInvalid):
            while True:
                await read_tag(client, SETPOINT)
    with pytest.raises(errors.BadCertificateRevoked):
        await (await default_server.make_secure_client(identity=runtime)).connect()


async def test_account_changes_apply_to_open_session(default_server):
    cli_accounts = Accounts(default_server.state_dir)
    async with await default_server.make_secure_client() as client:
        cli_accounts.set_role("operator", Role.VIEWER)
        assert await write_tag(client, SETPOINT, Variant.double(14.0)) == "BadUserAccessDenied"
        cli_accounts.set_role("operator", Role.OPERATOR)
        assert await write_tag(client, SETPOINT, Variant.double(14.0)) == "Good"
        cli_accounts.remove("operator")
        with pytest.raises((errors.BadUserAccessDenied, errors.BadSessionIdInvalid)):
            await read_tag(client, SETPOINT)


async def test_session_cannot_move_to_channel_with_other_security(server, operator, client):
    await (await operator.create_subscription(10, NotificationCollector())).subscribe_data_change(
        get_node(operator, SETPOINT)
    )
    original_token = client.uaclient.protocol.authentication_token
    client.uaclient.protocol.authentication_token = operator.uaclient.protocol.authentication_token
    with pytest.raises(errors.BadSessionIdInvalid):
        await client.uaclient.protocol.send_request(ua.ActivateSessionRequest(), 30)
    with pytest.raises(errors.BadSecureChannelIdInvalid):
        await client.uaclient.protocol.send_request(ua.ReadRequest(), 30)
    client.uaclient.protocol.authentication_token = original_token
    assert await write_tag(operator, SETPOINT, Variant.double(14.0)) == "Good"


async def test_password_requires_fresh_encryption_and_is_not_logged(server):
    with capture_logs() as logs:
        client = await server.make_client("operator")
        client.uaclient.activate_session = AsyncMock(wraps=client.uaclient.activate_session)
        async with client:
            [login] = client.uaclient.activate_session.call_args.args
            assert PASSWORD.encode() not in struct_to_binary(login)
            plaintext_token = ua.UserNameIdentityToken("username", "operator", PASSWORD.encode())
            for token in (login.UserIdentityToken, plaintext_token):
                request = ua.ActivateSessionRequest()
                request.Parameters.UserIdentityToken = token
                with pytest.raises(errors.BadIdentityTokenInvalid):
                    await client.uaclient.protocol.send_request(request, 30)
        with pytest.raises(errors.BadUserAccessDenied):
            await (await server.make_client(PASSWORD)).connect()
    assert logs and PASSWORD not in repr(logs)
