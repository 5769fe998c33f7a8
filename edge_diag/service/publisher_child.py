"""One publishing process, as seen from the scan process: the child and its two channel threads."""

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from edge_diag.service.channel import PublisherHeartbeat, StartFailure, StartMessage
from edge_diag.service.outbox import Outbox, OutboxEntry

POLL_INTERVAL_S = 0.1
_MODULE = "edge_diag.service.publisher_process"


class PublisherChild:
    """Starts the process, sends it the content of `outbox`, and passes on what it sends back.

    `handle_message` is called in the receiver thread. The child inherits `lock_fd`, so the state
    directory stays locked until both processes have ended.
    """

    def __init__(
        self,
        config_path: Path,
        lock_fd: int,
        start_message: StartMessage,
        outbox: Outbox,
        handle_message: Callable[[object], None],
    ) -> None:
        self.heartbeat_count = 0
        self.start_failure: str | None = None
        self.is_finishing = False  # set it to send the remaining scans and then end the process
        self._outbox, self._handle_message = outbox, handle_message
        self._can_send, self._is_closed = threading.Event(), False
        self._socket, child_socket = socket.socketpair()
        with child_socket:
            child_fd = child_socket.fileno()
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", _MODULE, str(child_fd), str(config_path)],
                stdin=subprocess.DEVNULL,
                pass_fds=(child_fd, lock_fd),
                process_group=0,  # Ctrl-C must reach only the scan, which makes the outputs safe
            )
        self._connection = Connection(os.dup(self._socket.fileno()))
        self._sender = threading.Thread(target=self._send_messages, args=(start_message,))
        self._receiver = threading.Thread(target=self._receive_messages)
        self._sender.start()
        self._receiver.start()

    def wait_for_exit(self, timeout_s: float) -> bool:
        """Return whether the process has closed its end of the channel within `timeout_s`."""
        self._receiver.join(timeout_s)
        return not self._receiver.is_alive()

    def close(self) -> None:
        """Kill the process if it is still running, and end the threads."""
        self._is_closed = True
        self._can_send.set()
        self.process.kill()
        self.process.wait()
        with self._socket, self._connection:
            self._socket.shutdown(socket.SHUT_RDWR)
            self._sender.join()
            self._receiver.join()

    def _send_messages(self, start_message: StartMessage) -> None:
        with suppress(OSError):
            self._connection.send(start_message)
            plant = start_message.plant
            while not (self._can_send.wait(POLL_INTERVAL_S) or self.is_finishing):
                pass
            while not self._is_closed:
                is_finishing = self.is_finishing
                item = self._outbox.get(0.0 if is_finishing else POLL_INTERVAL_S)
                if isinstance(item, OutboxEntry):
                    if item.plant is not plant:
                        plant = item.plant
                        self._connection.send(plant)
                    self._connection.send(item.message)
                elif item is not None:
                    self._connection.send(item)
                elif is_finishing:
                    break
            self._socket.shutdown(socket.SHUT_WR)  # the child ends at the end of its input

    def _receive_messages(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                message = self._connection.recv()
                if isinstance(message, StartFailure):
                    self.start_failure = message.reason
                    continue
                self._handle_message(message)
                if isinstance(message, PublisherHeartbeat):
                    self.heartbeat_count += 1
                    self._can_send.set()
