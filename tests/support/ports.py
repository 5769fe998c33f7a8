"""Free loopback ports for servers that tests start."""

import fcntl
import os
import random
import socket
import tempfile
from pathlib import Path

# Below the ephemeral range, so that no outgoing connection takes one meanwhile.
_candidate_ports = random.Random(os.getpid()).sample(range(15000, 32000), 17000)
# A port can stay unbound for long, while a service starts or a PLC is off. So each test process
# locks the byte of this file at the port's offset until it exits, and the others skip that port.
_lock_fd = os.open(
    Path(tempfile.gettempdir()) / f"edge-diag-test-ports-{os.getuid()}",
    os.O_CREAT | os.O_WRONLY | os.O_NOFOLLOW,
    0o600,
)


def allocate_port():
    """Return an unused port that no other test receives."""
    while True:
        port = _candidate_ports.pop()
        with socket.socket() as probe:
            try:
                fcntl.lockf(_lock_fd, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port
