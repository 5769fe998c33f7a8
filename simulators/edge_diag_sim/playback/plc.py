"""Serves a player's block from a soft PLC."""

from contextlib import AbstractAsyncContextManager
from typing import Any

import numpy as np

from edge_diag.arrays import Floats, Ints
from edge_diag.diagnosis.loader import load_model
from edge_diag.recordings.recording import Recording
from edge_diag_sim.plant import Wiring
from edge_diag_sim.playback.addresses import MODBUS_TABLE, S7_BLOCK
from edge_diag_sim.playback.config import PlaybackOptions, write_playback_config
from edge_diag_sim.playback.player import Player
from edge_diag_sim.ports import check_port_available
from edge_diag_sim.soft_plc import SoftPlc


class PlaybackPlc(SoftPlc):
    """A soft PLC whose only data is the block of `player`."""

    def __init__(self, protocol: str, host: str, port: int, player: Player) -> None:
        super().__init__(protocol, port, _UnwiredPlant(), host=host)
        self.player = player
        self._connection_count = 0
        self.memory[MODBUS_TABLE if protocol == "modbus" else S7_BLOCK] = _PlaybackArea(self)

    @property
    def block_size(self) -> int:
        return len(self.player.block)

    def read_block(self, byte_range: slice) -> bytes:
        """Return bytes of the current row. In RUN, reading the counter advances the player."""
        player = self.player
        data = player.block[byte_range]
        if self.cpu.running and player.counter_offset in range(self.block_size)[byte_range]:
            if self.requests["connect"] != self._connection_count:
                self._connection_count = self.requests["connect"]
                player.start_lead_in()
            player.complete_read()
        return data

    def _create_server(self) -> AbstractAsyncContextManager[None]:
        if self.protocol != "opcua":
            return super()._create_server()
        from edge_diag_sim.playback.opcua_nodes import add_block_nodes
        from edge_diag_sim.servers import opcua

        return opcua.serve_opcua(
            self.cpu,
            self.host,
            self.port,
            lambda server: add_block_nodes(server, self.player, self.read_block),
        )


def prepare_playback(recording: Recording, options: PlaybackOptions) -> PlaybackPlc:
    """Write the config that reads `recording`, and return its PLC, which is not yet listening."""
    # Checked first, so that the config of a playback that is still running is not replaced.
    check_port_available(options.host, options.port, "--port")
    player = Player(recording, load_model(options.model_path) if options.model_path else None)
    write_playback_config(player, options)
    return PlaybackPlc(options.protocol, options.host, options.port, player)


class _PlaybackArea(bytearray):
    """A memory area whose slices come from the playback, so that writes to it have no effect."""

    def __init__(self, plc: PlaybackPlc) -> None:
        super().__init__(plc.block_size)
        self._plc = plc

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return self._plc.read_block(key)
        return int.from_bytes(self._plc.read_block(slice(key, key + 1)))


class _UnwiredPlant:
    """A unit without sensors. It has a spare output, because the servers require one signal."""

    wiring = Wiring(sensors=(), actuators=(), valves={"spare": 0}, faults=(), states=("normal",))

    def __init__(self) -> None:
        self.actuators = np.zeros((1, 0))
        self.valves = np.zeros((1, 1), np.bool_)
        self.faults = np.zeros((1, 0), np.bool_)

    def advance(self, seconds: float) -> None:
        pass

    def measure(self) -> Floats:
        return np.zeros((1, 0))

    def state_codes(self) -> Ints:
        return np.zeros(1, np.int64)
