"""Runs disk writes in a background thread, so that the caller never waits for the disk."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

import structlog

from edge_diag.errors import UserError

log = structlog.get_logger()

RETRY_INTERVAL_S = 2.0
CLOSE_TIMEOUT_S = 2.0


class BackgroundWriter:
    """Keeps the file at `path` current. A write is retried until it succeeds or is superseded."""

    def __init__(self, path: Path) -> None:
        self.error: str | None = None  # of the last write
        self._path = path
        self._changed = threading.Condition()
        self._next_write: Callable[[], None] | None = None
        self._futures: list[Future[str | None]] = []
        self._is_closing = False
        self._thread = threading.Thread(target=self._run_write_loop, name=path.name, daemon=True)
        self._thread.start()

    def submit(self, write: Callable[[], None]) -> Future[str | None]:
        """Schedule `write`, superseding any write that has not started.

        The future's result is None once this or a later write has succeeded, or the error message
        of the first attempt.
        """
        future: Future[str | None] = Future()
        future.set_running_or_notify_cancel()
        with self._changed:
            self._next_write = write
            self._futures.append(future)
            self._changed.notify()
        return future

    def close(self) -> None:
        """Attempt the outstanding write, waiting at most `CLOSE_TIMEOUT_S`."""
        with self._changed:
            self._is_closing = True
            self._changed.notify()
        self._thread.join(CLOSE_TIMEOUT_S)

    def _run_write_loop(self) -> None:
        failed_write, is_closing = None, False
        while not is_closing:
            with self._changed:
                timeout_s = RETRY_INTERVAL_S if failed_write else None
                self._changed.wait_for(lambda: self._next_write or self._is_closing, timeout_s)
                write, self._next_write = self._next_write or failed_write, None
                futures, self._futures = self._futures, []
                is_closing = self._is_closing
            if write:
                self._attempt_write(write)
                failed_write = write if self.error else None
            for future in futures:
                future.set_result(self.error)

    def _attempt_write(self, write: Callable[[], None]) -> None:
        try:
            write()
        except Exception as error:  # this thread must survive any failure
            is_bug = not isinstance(error, OSError | UserError)
            if self.error is None:
                log.error("cannot save", file=str(self._path), reason=str(error), exc_info=is_bug)
            cause = error.strerror if isinstance(error, OSError) else repr(error)
            message = f"Cannot write {self._path}: {cause}. Check the disk's free space."
            self.error = str(error) if isinstance(error, UserError) else message
        else:
            self.error = None
