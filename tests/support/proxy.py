"""A loopback TCP proxy that injects network faults and records the traffic.

    with Proxy(plc_port) as proxy:      # connect to proxy.port
        proxy.black_hole()
        ...
        proxy.heal()

Each fault replaces the previous one and lasts until `heal()`, for old and new connections alike.
"""

import contextlib
import random
import socket
import struct
import threading

from tests.support.ports import allocate_port

HOST = "127.0.0.1"


class Proxy:
    def __init__(self, target_port, port=None):
        self.target_port = target_port
        self.port = port or allocate_port()
        self.traffic = []  # (True if towards the server, bytes), as delivered
        self.accepted = 0
        self._lock = threading.RLock()
        self._connections = set()
        self._threads = []
        self._listener = None
        self._closing = threading.Event()
        self._random = random.Random(0)
        self.clear_faults()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def sent(self):
        """All bytes that reached the server."""
        return b"".join(self.requests)

    @property
    def requests(self):
        """The chunks that reached the server: one per request if the client awaits responses."""
        return [data for to_server, data in list(self.traffic) if to_server]

    @property
    def open_connections(self):
        return len(self._connections)

    def clear_faults(self):
        self._set_fault(lambda data: [(0, data)])

    def reset_connections(self):
        """Reset the open connections once. New connections work."""
        with self._lock:
            for pair in self._connections:
                _shut_down_sockets(pair)

    def refuse_connections(self):
        """Cut, and refuse new connections, like a PLC that is booting."""
        with self._lock:
            listener, self._listener = self._listener, None
        if listener:
            listener.shutdown(socket.SHUT_RDWR)
            self._acceptor.join()
            listener.close()
        self.reset_connections()

    def drop_all_traffic(self):
        """Drop all data in both directions, and close no connection."""
        self._set_fault(lambda data: [], pass_requests=False)

    def drop_responses(self):
        """Forward requests, and drop their responses."""
        self._set_fault(lambda data: [])

    def delay(self, delay_s):
        """Delay each response by `delay_s`."""
        self._set_fault(lambda data: [(delay_s, data)])

    def throttle(self, delay_s):
        """Deliver responses one byte at a time, with `delay_s` before each byte."""
        self._set_fault(lambda data: [(delay_s, bytes([byte])) for byte in data])

    def disconnect_mid_frame(self):
        """Deliver half of each response, then close the connection."""
        self._set_fault(lambda data: [(0, data[: len(data) // 2]), (0, None)])

    def randomize_responses(self):
        """Replace each response with as many random bytes."""
        self.rewrite(lambda data: self._random.randbytes(len(data)))

    def rewrite(self, transform):
        """Replace each response with `transform(response)`."""
        self._set_fault(lambda data: [(0, transform(data))])

    def close(self):
        self._closing.set()
        self.refuse_connections()
        for thread in self._threads:
            thread.join()

    def _set_fault(self, plan_delivery, pass_requests=True):
        """`plan_delivery` maps a response chunk to (delay_s, bytes) steps; None disconnects."""
        with self._lock:
            self._plan_delivery, self._pass_requests = plan_delivery, pass_requests
            if self._listener is None:
                self._listener = socket.create_server((HOST, self.port), backlog=128)
                self._acceptor = _start_thread(self._accept_connections, self._listener)

    def _accept_connections(self, listener):
        while True:
            try:
                client, _ = listener.accept()
            except OSError:
                return
            self.accepted += 1
            try:
                server = socket.create_connection((HOST, self.target_port))
            except OSError:
                client.close()
                continue
            with self._lock:
                self._connections.add((client, server))
                self._threads = [thread for thread in self._threads if thread.is_alive()]
                self._threads.append(_start_thread(self._serve_connection, (client, server)))

    def _serve_connection(self, pair):
        for endpoint in pair:
            endpoint.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            endpoint.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        response_thread = _start_thread(self._forward_data, pair, False)
        self._forward_data(pair, True)
        response_thread.join()
        with self._lock:
            self._connections.discard(pair)
            for endpoint in pair:
                endpoint.close()

    def _forward_data(self, pair, to_server):
        source, sink = pair if to_server else reversed(pair)
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                steps = (
                    [(0, data)] * self._pass_requests if to_server else self._plan_delivery(data)
                )
                for delay_s, chunk in steps:
                    if chunk is None or (delay_s and self._closing.wait(delay_s)):
                        raise ConnectionAbortedError
                    self.traffic.append((to_server, chunk))
                    sink.sendall(chunk)
        # A black hole also drops the FIN or RST of a closed side.
        while not self._pass_requests and not self._closing.wait(0.02):
            pass
        _shut_down_sockets(pair)


def _start_thread(target, *args):
    thread = threading.Thread(target=target, args=args, daemon=True, name="proxy")
    thread.start()
    return thread


def _shut_down_sockets(pair):
    for endpoint in pair:
        with contextlib.suppress(OSError):
            endpoint.shutdown(socket.SHUT_RDWR)
