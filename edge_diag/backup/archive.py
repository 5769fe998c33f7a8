"""Reads a backup file, treating all of its content as untrusted."""

import json
import lzma
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Final
from zipfile import BadZipFile, ZipFile

from edge_diag.backup.manifest import MANIFEST_NAME, MAX_MANIFEST_BYTES, VERSION, Manifest
from edge_diag.errors import UserError

_CHUNK_BYTES: Final = 2**20
_CORRUPTION_ERRORS: Final = (
    BadZipFile,
    EOFError,
    LookupError,
    OSError,
    OverflowError,
    RuntimeError,  # a flipped bit can declare encryption, or an unknown compression method
    TypeError,
    ValueError,
    lzma.LZMAError,
    zlib.error,
)


class BackupArchive:
    """Only members that the manifest lists are read, and always as regular files."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path = path
        with self.convert_corruption_errors():
            self._zip_file = ZipFile(file)
            data = json.loads(self.read_member(MANIFEST_NAME, MAX_MANIFEST_BYTES))
            if data["version"] > VERSION:
                raise UserError(
                    f"{path} has backup format {data['version']}, from a newer edge-diag; this "
                    f"one reads up to {VERSION}. Upgrade edge-diag."
                )
            self.manifest = Manifest.model_validate(data)

    def get_member_size(self, member: str) -> int:
        """Return the declared uncompressed size, which reading never exceeds."""
        with self.convert_corruption_errors():
            return self._zip_file.getinfo(member).file_size

    def read_member(self, member: str, max_bytes: int) -> bytes:
        if self.get_member_size(member) > max_bytes:
            raise self.make_corruption_error()
        return b"".join(self.iterate_chunks(member))

    def iterate_chunks(self, member: str) -> Iterator[bytes]:
        """Yield the content of `member`. Its checksum is verified after the last chunk."""
        with self.convert_corruption_errors(), self._zip_file.open(member) as source:
            while chunk := source.read(_CHUNK_BYTES):
                yield chunk

    def make_corruption_error(self) -> UserError:
        return UserError(
            f"{self.path} is damaged, or was not made by `edge-diag backup`. Nothing was changed. "
            "Copy it again, or use another backup."
        )

    @contextmanager
    def convert_corruption_errors(self) -> Iterator[None]:
        try:
            yield
        except _CORRUPTION_ERRORS:
            raise self.make_corruption_error() from None
