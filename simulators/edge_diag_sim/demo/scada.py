"""The demo's OPC UA client. Every displayed value reaches it as it would reach a SCADA system."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from asyncua import Client, Node, ua
from asyncua.crypto.security_policies import SecurityPolicyBasic256Sha256
from cryptography.hazmat.primitives import serialization

from edge_diag.security.certificates import encode_der, load_or_create_identity
from edge_diag.security.roles import Role
from edge_diag.security.trust_list import TrustList
from edge_diag_sim.demo.definition import DemoPlant
from edge_diag_sim.demo.setup import DemoOptions, reset_account

USER_NAME = "tour"
READ_TIMEOUT_S = 1.0

STATE_TAG = "Diagnosis.State"
CONFIDENCE_TAG = "Diagnosis.Confidence"
EXPLANATION_TAG = "Diagnosis.Explanation"
SCORE_TAG = "Diagnosis.AnomalyScore"
SUSPECT_TAG = "Diagnosis.Suspect"

_CONNECTION_ERRORS = (OSError, TimeoutError, ua.UaError)


@dataclass
class TagValues:
    by_tag: dict[str, Any] = field(default_factory=dict)
    """Values by tag name below the unit. Tags with a Bad status are omitted."""
    is_uncertain: bool = False


class ScadaClient:
    """Logs in as an operator, with a trusted certificate, encryption and a password."""

    def __init__(self, options: DemoOptions) -> None:
        logging.getLogger("asyncua").setLevel(logging.CRITICAL)
        self._url = options.opcua_url
        self._unit_name = options.plant.unit_name
        self._tags = _list_tags(options.plant)
        self._identity = load_or_create_identity(options.directory / USER_NAME)
        TrustList(options.state_dir).trust(self._identity.certificate)
        self._password = reset_account(options.state_dir, USER_NAME, Role.OPERATOR)
        self._client: Client | None = None
        self._pending_read: asyncio.Task[TagValues] | None = None

    async def read_tags(self) -> TagValues:
        """Return the current values, or none if the service takes longer than `READ_TIMEOUT_S`.

        Waiting for a frozen service would leave its last values on the screen.
        """
        is_overdue = self._pending_read is not None
        self._pending_read = task = self._pending_read or asyncio.create_task(self._request_tags())
        await asyncio.wait([task], timeout=READ_TIMEOUT_S)
        if not task.done():
            return TagValues()
        self._pending_read, values = None, task.result()
        return TagValues() if is_overdue else values

    async def write_tag(self, tag: str, value: float) -> None:
        if self._client and not self._pending_read:
            with suppress(*_CONNECTION_ERRORS):
                node = self._get_node(self._client, tag)
                await node.write_value(ua.DataValue(ua.Variant(value, ua.VariantType.Double)))

    async def close(self) -> None:
        if self._pending_read:
            self._pending_read.cancel()  # an unresponsive service would block a disconnect too
        else:
            await self._disconnect()

    def _get_node(self, client: Client, tag: str) -> Node:
        return client.get_node(f"ns=2;s={self._unit_name}.{tag}")

    async def _request_tags(self) -> TagValues:
        values = TagValues()
        try:
            client = self._client or await self._connect()
            results = await client.read_attributes(
                [self._get_node(client, tag) for tag in self._tags]
            )
        except _CONNECTION_ERRORS:
            await self._disconnect()
            return values
        for tag, result in zip(self._tags, results, strict=True):
            if result.Value and result.StatusCode and not result.StatusCode.is_bad():
                values.by_tag[tag] = result.Value.Value
                values.is_uncertain |= not result.StatusCode.is_good()
        return values

    async def _disconnect(self) -> None:
        client, self._client = self._client, None
        if client:
            with suppress(*_CONNECTION_ERRORS):
                await client.disconnect()

    async def _connect(self) -> Client:
        client = Client(self._url, timeout=5, watchdog_intervall=5)
        client.application_uri = self._identity.uri
        client.set_user(USER_NAME)
        client.set_password(self._password)
        private_key = self._identity.key.private_bytes(
            serialization.Encoding.DER,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        await client.set_security(
            SecurityPolicyBasic256Sha256, encode_der(self._identity.certificate), private_key
        )
        await client.connect()
        self._client = client
        return client


def _list_tags(plant: DemoPlant) -> list[str]:
    names = [channel.name for channel in plant.wiring.sensors + plant.wiring.actuators]
    tags = [STATE_TAG, CONFIDENCE_TAG, EXPLANATION_TAG, *(f"Signals.{name}" for name in names)]
    if plant.setpoint_tag:
        tags.append(plant.setpoint_tag)
    if plant.shows_expected_values:
        tags += [SCORE_TAG, SUSPECT_TAG, *(f"Expected.{name}" for name in names)]
    return tags
