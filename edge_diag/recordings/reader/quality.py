"""Classification of quality codes as good or bad."""

import re

import numpy as np

from edge_diag.arrays import Bools
from edge_diag.common.formatting import format_name_list, normalize_name, quote_text
from edge_diag.recordings import arrow_conversion as arrow
from edge_diag.recordings.reader.column_names import STATUS, VALIDITY, make_column_key
from edge_diag.recordings.reader.context import ReadContext

_GOOD_TEXT = re.compile(r"(good|buen[oa]|gut|ok\b|valid\b|true\b|verdadero|wahr).*")
_UA_UNCERTAIN = 0x4000_0000
_UA_FIRST_SUBCODE = 0x1_0000


def _parse_code(text: str) -> int | None:
    if match := re.fullmatch(r"(?:0x|16#)([0-9a-f]{1,8})", text):
        return int(match[1], 16)
    if re.fullmatch(r"-?\d{1,10}([.,]\d*)?(e\+?\d\d?)?", text):
        return int(float(text.replace(",", "."))) & 0xFFFF_FFFF
    return None


def looks_like_quality(sample: list[str]) -> bool:
    """Return whether `sample` holds mostly good codes, unlike a signal such as product quality."""
    good_count = sum(
        normalize_name(cell) == "192" or normalize_name(cell).startswith("good") for cell in sample
    )
    return 2 * good_count > len(sample)


class QualityParser:
    """Parses a quality column. Its name selects the convention: 0 is good only in OPC UA."""

    def __init__(self, name: str, context: ReadContext) -> None:
        self._name = name
        self._context = context
        self._good_codes = {normalize_name(code) for code in context.options.good_quality}
        self._is_validity_column = make_column_key(name).endswith(tuple(VALIDITY))
        self._is_status_column = make_column_key(name).endswith(tuple(STATUS))
        self._observed_codes: dict[str, bool] = {}

    def find_good_rows(self, cells: arrow.Cells) -> Bools:
        texts, text_indices = arrow.factorize_cells(cells)
        is_good = [self._is_good(normalize_name(text)) for text in texts]
        if len(self._observed_codes) < 100:
            self._observed_codes.update(zip(map(normalize_name, texts), is_good, strict=True))
        return np.array(is_good, bool)[text_indices]

    def validate(self) -> None:
        codes = {code for text in self._observed_codes if (code := _parse_code(text)) is not None}
        is_ambiguous = (
            self._is_status_column and 0 in codes and any(0 < c < _UA_FIRST_SUBCODE for c in codes)
        )
        if self._observed_codes and not (
            any(self._observed_codes.values()) and (self._good_codes or not is_ambiguous)
        ):
            raise self._context.make_error(
                f"cannot determine which codes in {quote_text(self._name)} mean good: it holds "
                f"{format_name_list(list(self._observed_codes))}. Specify each with --good-quality "
                "CODE, or exclude the column with --ignore."
            )

    def _is_good(self, text: str) -> bool:
        if self._good_codes:
            return text in self._good_codes
        code = _parse_code(text)
        if code is None:
            return not text or bool(_GOOD_TEXT.fullmatch(text))
        if self._is_validity_column:
            return code == 1
        if self._is_status_column and (code == 0 or code >= _UA_FIRST_SUBCODE):
            return code < _UA_UNCERTAIN
        # OPC DA's good codes start at 192; WinCC, after PROFIBUS PA, also uses those from 128.
        return code < _UA_FIRST_SUBCODE and code & 0xFF >= 128
