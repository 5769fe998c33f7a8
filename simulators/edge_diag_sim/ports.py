"""A check that a TCP port can be bound."""

import socket

from edge_diag.errors import UserError


def check_port_available(host: str, port: int, option_name: str) -> None:
    """Raise `UserError` if nothing can listen on `host` and `port`, which `option_name` sets.

    pymodbus and asyncua report the cause of a failed bind only in their logs.
    """
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((host, port))
    except OSError as error:
        raise UserError(
            f"cannot listen on {host}:{port}: {error.strerror}. Choose a free port above 1023 "
            f"with {option_name}, on an address of this machine."
        ) from None
