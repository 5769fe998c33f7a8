"""Opening of text files with encoding detection."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from charset_normalizer import from_bytes

from edge_diag.errors import UserError

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_SAMPLE_BYTES = 1 << 20


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Iterator[TextIO]:
    """Open plain or gzipped text. Lines end in `\\n`; a byte order mark is left to the caller."""
    with path.open("rb") as file:
        raw = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        try:
            encoding = encoding or _detect_encoding(raw.read(_SAMPLE_BYTES), path)
            raw.seek(0)
            try:
                text = io.TextIOWrapper(raw, encoding)
            except LookupError:
                raise UserError(
                    f"Unknown --encoding {encoding}. Try utf-8, utf-16, cp1252 or cp1250."
                ) from None
            with text:
                yield text
        except UnicodeError:
            raise UserError(
                f"{path}: the file is not valid {codecs.lookup(encoding or 'utf-8').name} text. "
                "Save it as UTF-8, or specify its encoding, as in --encoding cp1252."
            ) from None
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise UserError(
                f"{path}: the gzip data is corrupt or truncated. Copy it again."
            ) from None


def _detect_encoding(sample: bytes, path: Path) -> str:
    if len(sample) == _SAMPLE_BYTES:  # truncate at a character boundary
        ends = (offset for offset in range(len(sample) - 4, 0, -4) if sample[offset] < 0x80)
        sample = sample[: next(ends, None)]
    matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=10, preemptive_behaviour=False)
    candidates = [name for match in matches for name in match.could_be_from_charset]
    if not candidates:
        raise UserError(
            f"{path}: cannot detect the text encoding. Save the file as UTF-8, or give --encoding."
        )
    return min(candidates, key=_ENCODINGS.index)
