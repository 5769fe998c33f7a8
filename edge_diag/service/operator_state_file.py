"""Reads and writes operator.json, which keeps set points, modes and alarm state over a restart."""

from concurrent.futures import Future
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from edge_diag.common.files import write_text
from edge_diag.errors import UserError
from edge_diag.scan.layout import ScanLayout
from edge_diag.scan.messages import Scan
from edge_diag.scan.operator_state import OperatorState, extract_operator_state
from edge_diag.service.background_writer import BackgroundWriter

OPERATOR_STATE_FILE_NAME = "operator.json"


def read_operator_state(state_dir: Path) -> OperatorState:
    """Return the operator state saved in `state_dir`, or an empty one if there is no file."""
    path = state_dir / OPERATOR_STATE_FILE_NAME
    try:
        return OperatorState.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return OperatorState()
    except ValidationError as error:
        # Falling back to the config's set points could undo an operator's last command.
        is_newer = any(detail["loc"] == ("version",) for detail in error.errors())
        cause = "was written by a newer release" if is_newer else "is damaged"
        raise UserError(
            f"{path} {cause}. Restore it, or remove it to start from the config's set points and "
            "modes, with no alarm state."
        ) from None


class OperatorStateWriter:
    """Saves the operator state of the latest scan in the background."""

    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / OPERATOR_STATE_FILE_NAME
        self._writer = BackgroundWriter(self._path)
        self._latest: tuple[ScanLayout, Scan] | None = None

    @property
    def error(self) -> str | None:
        """The reason why the last write failed, or None."""
        return self._writer.error

    def update(self, layout: ScanLayout, scan: Scan) -> None:
        """Make `scan` the latest, and save it if it can have changed the operator state."""
        is_first, self._latest = self._latest is None, (layout, scan)
        if is_first or scan.commands or scan.result.events or scan.checkpoint:
            self.save()

    def save(self) -> Future[str | None]:
        """Return a future of None once the latest state is on disk, or of an error message."""
        if self._latest:
            return self._writer.submit(partial(self._write_state, *self._latest))
        future: Future[str | None] = Future()
        future.set_result("The service is starting. Try again.")
        return future

    def close(self) -> None:
        self.save()
        self._writer.close()

    def _write_state(self, layout: ScanLayout, scan: Scan) -> None:
        state = extract_operator_state(layout, scan.result.tables, scan.frame.time_s)
        write_text(self._path, state.model_dump_json())
