"""One client connection. This is the only module that uses private members of asyncua.

asyncua's UaProcessor performs the handshake, chunking and cryptography. Requests are intercepted
after decryption, because asyncua's services have no caller identity and need an object per node.
"""

import asyncio
import struct
import time
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import structlog
from asyncua import ua
from asyncua.common.connection import TransportLimits
from asyncua.common.utils import Buffer
from asyncua.crypto.security_policies import SecurityPolicyFactory
from asyncua.server.internal_server import InternalServer
from asyncua.server.uaprocessor import UaProcessor
from asyncua.ua import StatusCodes
from asyncua.ua.ua_binary import (
    header_from_binary,
    nodeid_from_binary,
    struct_from_binary,
    struct_to_binary,
    uatcp_to_binary,
)

from edge_diag.publish.opcua.status_codes import make_status_code

log = structlog.get_logger()

MAX_CHUNK_BYTES = 65535
MAX_MESSAGE_BYTES = 16 << 20
MAX_MESSAGE_BYTES_BEFORE_LOGIN = 1 << 17
LOGIN_TIMEOUT_S = 60.0  # how long a connection may stay open without an activated session

_MAX_CHUNK_COUNT = MAX_MESSAGE_BYTES // 8000  # with the smallest chunks that Part 6 allows
_LARGE_REQUEST_BYTES = 1 << 18  # a larger request is decoded in a thread
_TOKEN_GRACE_S = 1.0  # for messages that a client sent before it received its new token
_CHUNK_OVERHEAD_BYTES = 128  # headers, padding and signature
_RESPONSE_OVERHEAD_BYTES = 1024  # everything in a response except its values or events
_CHUNK_HEADER = struct.Struct("<3scI")
_REQUEST_TYPES = {
    ua.NodeId(number): getattr(ua, name.removesuffix("_Encoding_DefaultBinary"), None)
    for name, number in vars(ua.ObjectIds).items()
    if name.endswith("Request_Encoding_DefaultBinary")
}


class Responder(NamedTuple):
    """Sends the response to one request."""

    channel: "SecureChannel"
    request_id: int
    request_handle: int

    @property
    def is_connected(self) -> bool:
        return not self.channel.is_closed

    @property
    def capacity_bytes(self) -> int:
        """The maximum encoded size of the values or events in the response."""
        return self.channel.max_response_bytes - _RESPONSE_OVERHEAD_BYTES

    def send(self, response: Any) -> None:
        response.ResponseHeader.RequestHandle = self.request_handle
        self._send_encoded(response, struct_to_binary(response))

    async def send_large(self, response: Any) -> None:
        """Encode `response` in a thread, so that scans are published in the meantime."""
        response.ResponseHeader.RequestHandle = self.request_handle
        self._send_encoded(response, await asyncio.to_thread(struct_to_binary, response))

    def send_fault(self, status: int) -> None:
        response = ua.ServiceFault()
        response.ResponseHeader.ServiceResult = make_status_code(status)
        self.send(response)

    def _send_encoded(self, response: object, body: bytes) -> None:
        is_too_large = len(body) > self.channel.max_response_bytes
        if is_too_large and not isinstance(response, ua.ServiceFault):
            self.send_fault(StatusCodes.BadResponseTooLarge)
        elif self.is_connected:
            self.channel.send_message(self.request_id, body)


RequestHandler = Callable[[Any, Responder], Awaitable[None]]


class ChannelContext:
    """The state that all channels share."""

    def __init__(self, policies: list[SecurityPolicyFactory], handler: RequestHandler) -> None:
        self.policies, self.handler = policies, handler
        self.id_allocator = InternalServer()  # never started: it only allocates channel ids


class SecureChannel(UaProcessor):
    def __init__(self, context: ChannelContext, writer: asyncio.StreamWriter) -> None:
        limits = TransportLimits(
            MAX_CHUNK_BYTES, MAX_CHUNK_BYTES, _MAX_CHUNK_COUNT, MAX_MESSAGE_BYTES
        )
        super().__init__(context.id_allocator, writer.transport, limits)
        self._connection.set_policy_factories(context.policies)
        self.address: str = self.name[0] if self.name else ""
        self._handler, self._writer = context.handler, writer
        self._session_count = 0
        self._session_max_response_bytes = MAX_MESSAGE_BYTES
        self._old_token_expiry_s = self._token_expiry_s = 0.0
        self._start_login_timer()

    @property
    def policy(self) -> Any:
        """asyncua's SecurityPolicy, which holds the security mode and the keys."""
        return self._connection.security_policy

    @property
    def verified_certificate(self) -> bytes | None:
        """The client certificate whose private key opened the channel, or None if unsecured."""
        certificate: bytes = self.policy.peer_certificate
        return None if self.policy.Mode == ua.MessageSecurityMode.None_ else certificate

    @property
    def max_response_bytes(self) -> int:
        """The lowest of the client's limits on message size, chunk count and session response."""
        limits = self._limits
        chunked_bytes = limits.max_chunk_count * (limits.max_send_buffer - _CHUNK_OVERHEAD_BYTES)
        return int(min(limits.max_message_size, chunked_bytes, self._session_max_response_bytes))

    @property
    def is_closed(self) -> bool:
        return self._writer.is_closing()

    @property
    def has_session(self) -> bool:
        return self._session_count > 0

    def attach_session(self, max_response_bytes: int) -> None:
        """Register an activated session whose client accepts `max_response_bytes`."""
        self._session_count += 1
        self._session_max_response_bytes = max_response_bytes
        self._login_timer.cancel()

    def detach_session(self) -> None:
        self._session_count -= 1
        if not self.has_session and not self.is_closed:
            self._start_login_timer()

    def abort(self) -> None:
        self._login_timer.cancel()
        self._writer.transport.abort()

    def open_secure_channel(self, algohdr: Any, seqhdr: Any, body: Any) -> None:
        self._retire_expired_token()
        super().open_secure_channel(algohdr, seqhdr, body)  # type: ignore[no-untyped-call]
        renewed_token, now_s = self._connection.next_security_token, time.monotonic()
        token = renewed_token if renewed_token.TokenId else self._connection.security_token
        self._old_token_expiry_s = max(self._token_expiry_s, now_s + _TOKEN_GRACE_S)
        self._token_expiry_s = now_s + token.RevisedLifetime / 1000

    def send_message(self, request_id: int, body: bytes) -> None:
        self._retire_expired_token()
        self._writer.write(self._connection.message_to_binary(body, request_id=request_id))

    async def run(self, reader: asyncio.StreamReader) -> None:
        """Serve the connection until it closes or violates the protocol."""
        try:
            await self._receive_chunks(reader)
        except (asyncio.IncompleteReadError, OSError):
            pass
        except Exception as error:  # asyncua raises many types for a malformed or forged message
            log.info("OPC UA connection dropped", address=self.address, reason=repr(error)[:200])
            status = StatusCodes.BadSecurityChecksFailed
            if isinstance(error, ua.UaStatusCodeError):
                status = error.code
            message = ua.ErrorMessage(make_status_code(status))
            self._writer.write(uatcp_to_binary(ua.MessageType.Error, message))
        finally:
            self.abort()

    async def process_message(self, seqhdr: ua.SequenceHeader, body: Buffer) -> bool:
        """Decode and dispatch one decrypted request. Return False to close the channel."""
        if not self._connection.is_open():
            raise ua.UaStatusCodeError(StatusCodes.BadSecureChannelIdInvalid)
        header_buffer = body.copy()
        request_type = _REQUEST_TYPES.get(nodeid_from_binary(header_buffer))
        header = struct_from_binary(ua.RequestHeader, header_buffer)
        responder = Responder(self, seqhdr.RequestId or 0, header.RequestHandle)
        if request_type is ua.CloseSecureChannelRequest:
            return False
        try:
            if request_type and len(body) > _LARGE_REQUEST_BYTES:
                request = await asyncio.to_thread(struct_from_binary, request_type, body)
            else:
                request = struct_from_binary(request_type, body) if request_type else None
        except Exception:
            responder.send_fault(StatusCodes.BadDecodingError)
        else:
            await self._handler(request, responder)
        return True

    def _start_login_timer(self) -> None:
        self._login_timer = asyncio.get_running_loop().call_later(LOGIN_TIMEOUT_S, self.abort)

    def _retire_expired_token(self) -> None:
        """asyncua uses the old token until the next request, which an idle client never sends."""
        is_renewed = self._connection.next_security_token.TokenId
        if is_renewed and time.monotonic() > self._old_token_expiry_s:
            self._connection.revolve_tokens()

    async def _receive_chunks(self, reader: asyncio.StreamReader) -> None:
        message_bytes = 0
        while True:
            header = await reader.readexactly(_CHUNK_HEADER.size)
            _, chunk_type, chunk_bytes = _CHUNK_HEADER.unpack(header)
            message_bytes += chunk_bytes
            is_too_large = message_bytes > MAX_MESSAGE_BYTES_BEFORE_LOGIN and not self.has_session
            if is_too_large or not _CHUNK_HEADER.size < chunk_bytes <= MAX_CHUNK_BYTES:
                raise ua.UaStatusCodeError(StatusCodes.BadTcpMessageTooLarge)
            if chunk_type != ua.ChunkType.Intermediate.value:
                message_bytes = 0
            chunk = Buffer(header + await reader.readexactly(chunk_bytes - _CHUNK_HEADER.size))
            if not await self.process(header_from_binary(chunk), chunk):  # type: ignore[no-untyped-call]
                return
            await self._writer.drain()  # backpressure on a client that does not read its responses
            await asyncio.sleep(0)  # a busy client must not starve the others
