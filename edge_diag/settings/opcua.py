"""`[opcua]`: the server that SCADA connects to."""

import ipaddress
import re
from typing import Annotated

from pydantic import AfterValidator

from edge_diag.settings.base import ConfigTable, Port


def _validate_host(text: str) -> str:
    try:
        return str(ipaddress.ip_address(text))
    except ValueError:
        if re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*", text, re.ASCII) and len(text) <= 253:
            return text
    raise ValueError("write an IP address or a host name, with no port and no opc.tcp://")


Host = Annotated[str, AfterValidator(_validate_host)]


class OpcUaSettings(ConfigTable):
    """The OPC UA server."""

    host: Host = "127.0.0.1"
    """The address to listen on. `0.0.0.0` is every IPv4 address of this machine."""
    port: Port = 4840
    """The TCP port."""
    host_names: tuple[Host, ...] = ()
    """Further names or addresses by which clients reach this machine, for its certificate."""
    allow_anonymous: bool = False
    """Let clients read without an account."""
    allow_unencrypted: bool = False
    """Let clients read without encryption. They cannot write, whoever logs in."""

    def list_certificate_names(self) -> list[str]:
        """Return the host names that the server's certificate must contain."""
        return [name for name in (self.host, *self.host_names) if name not in ("0.0.0.0", "::")]
