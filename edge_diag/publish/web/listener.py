"""The listening socket. Connections are limited, to leave file descriptors for other servers."""

import asyncio
import ssl

from aiohttp import web

from edge_diag.errors import UserError
from edge_diag.publish.bind_errors import format_bind_error
from edge_diag.settings.web import WebSettings

MAX_CONNECTIONS = 400
_HANDSHAKE_TIMEOUT_S = 5.0

ConnectionSet = set[web.RequestHandler]


async def start_listener(
    server: web.Server,
    settings: WebSettings,
    tls_context: ssl.SSLContext | None,
    authenticated: ConnectionSet,
) -> asyncio.Server:
    """Listen as `settings` specifies.

    At `MAX_CONNECTIONS`, a new connection evicts the oldest one that is not in `authenticated`,
    so that idle connections cannot lock an operator out.
    """

    def accept_connection() -> web.RequestHandler:
        connections = [connection for connection in server.connections if connection.transport]
        authenticated.intersection_update(connections)
        connections.sort(key=lambda connection: connection in authenticated)
        for connection in connections[: max(len(connections) + 1 - MAX_CONNECTIONS, 0)]:
            connection.force_close()
        return server()

    try:
        return await asyncio.get_running_loop().create_server(
            accept_connection,
            settings.host,
            settings.port,
            ssl=tls_context,
            ssl_handshake_timeout=_HANDSHAKE_TIMEOUT_S if tls_context else None,
        )
    except OSError as error:
        problem = f"The console cannot listen on {settings.host}, port {settings.port}"
        raise UserError(f"{problem}: {format_bind_error(error, 'web')}") from None
