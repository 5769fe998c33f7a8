"""Reading of rule files, with encoding detection."""

from pathlib import Path
from typing import Final

from edge_diag.errors import UserError

MAX_BYTES: Final = 500_000_000  # a million learned rules of twenty conditions
_ENCODINGS: Final = ["utf_8", "utf_16", "cp1252"]


def read_rules(path: Path) -> str:
    from charset_normalizer import from_bytes  # slow to import, and most configs have no rules

    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is over {MAX_BYTES // 10**6} MB, too large for a rule file")
        with path.open("rb") as file:
            content = file.read(MAX_BYTES)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    matches = from_bytes(content, cp_isolation=_ENCODINGS, threshold=10, preemptive_behaviour=False)
    if not matches:
        raise UserError(f"cannot detect the text encoding of {path}; save it as UTF-8")
    return str(min(matches, key=lambda match: _ENCODINGS.index(match.encoding)))
