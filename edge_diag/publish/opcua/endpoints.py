"""The endpoints that the Discovery services return (Part 4, 5.5)."""

from typing import Any
from urllib.parse import urlsplit

from asyncua import ua
from asyncua.crypto import security_policies as policies
from asyncua.ua import MessageSecurityMode as Mode

from edge_diag.publish.opcua.address_space import NAMESPACE_URI
from edge_diag.publish.opcua.standard_nodes import PRODUCT_NAME
from edge_diag.security.certificates import Identity, encode_der
from edge_diag.settings.opcua import OpcUaSettings

_SECURE_POLICIES = (  # weakest first
    policies.SecurityPolicyBasic256Sha256,
    policies.SecurityPolicyAes128Sha256RsaOaep,
    policies.SecurityPolicyAes256Sha256RsaPss,
)
_TRANSPORT_PROFILE_URI = "http://opcfoundation.org/UA-Profile/Transport/uatcp-uasc-uabinary"


def format_endpoint_url(host: str, port: int) -> str:
    return f"opc.tcp://[{host}]:{port}" if ":" in host else f"opc.tcp://{host}:{port}"


def resolve_endpoint_url(requested_url: str | None, local_address: tuple[str, int]) -> str:
    """Return a URL with the client's own host and port, which it can reach even through NAT."""
    try:
        parts = urlsplit(requested_url or "")
        return format_endpoint_url(
            parts.hostname or local_address[0], parts.port or local_address[1]
        )
    except ValueError:
        return format_endpoint_url(*local_address[:2])


class EndpointCatalog:
    def __init__(self, settings: OpcUaSettings, identity: Identity) -> None:
        self._settings, self._identity = settings, identity
        modes = [Mode.Sign] * settings.allow_unencrypted + [Mode.SignAndEncrypt]
        self._secure_endpoints = [(policy, mode) for mode in modes for policy in _SECURE_POLICIES]

    def make_policy_factories(self) -> list[policies.SecurityPolicyFactory]:
        """Return the secure policies. asyncua always adds policy None, which discovery needs."""
        credentials = self._identity.certificate, self._identity.key
        return [
            policies.SecurityPolicyFactory(*endpoint, *credentials)
            for endpoint in self._secure_endpoints
        ]

    def describe_application(self, url: Any) -> ua.ApplicationDescription:
        uris: Any = self._identity.uri, NAMESPACE_URI
        name = ua.LocalizedText(PRODUCT_NAME)
        return ua.ApplicationDescription(
            uris[0], uris[1], name, ua.ApplicationType.Server, DiscoveryUrls=[url]
        )

    def describe_endpoints(self, url: Any) -> list[ua.EndpointDescription]:
        endpoints: list[Any] = list(self._secure_endpoints)
        first_level = 1
        if self._settings.allow_unencrypted:
            endpoints.insert(0, (policies.SecurityPolicyNone, Mode.None_))
            first_level = 0
        return [
            ua.EndpointDescription(
                url,
                self.describe_application(url),
                ua.ByteString(encode_der(self._identity.certificate)),
                mode,
                policy.URI,
                self._list_token_policies(
                    policy if policy in _SECURE_POLICIES else _SECURE_POLICIES[0]
                ),
                ua.String(_TRANSPORT_PROFILE_URI),
                ua.Byte(level),
            )
            for level, (policy, mode) in enumerate(endpoints, start=first_level)
        ]

    def _list_token_policies(self, password_policy: Any) -> list[ua.UserTokenPolicy]:
        """`password_policy` encrypts the password, even on an unencrypted channel."""
        name = ua.String(f"username-{password_policy.URI.rpartition('#')[2]}")
        token_types = ua.UserTokenType
        username_policy = ua.UserTokenPolicy(
            name, token_types.UserName, SecurityPolicyUri=password_policy.URI
        )
        anonymous_policy = ua.UserTokenPolicy(ua.String("anonymous"), token_types.Anonymous)
        return [anonymous_policy] * self._settings.allow_anonymous + [username_policy]
