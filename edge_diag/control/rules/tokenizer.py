"""Tokenizer for FCL, with line numbers in its errors."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Final, NoReturn, Protocol

from edge_diag.common.formatting import format_choice_hint
from edge_diag.control.rules.rule_base import MAX_NUMBER, RESERVED
from edge_diag.errors import UserError

MAX_NAME_LENGTH: Final = 64

_TOKEN: Final = re.compile(
    r"""[^\W\d]\w*
      | \(\*.*?(?:\*\)|\Z) | /\*.*?(?:\*/|\Z) | //[^\r\n]*
      | [-+]?(?:[0-9]+(?:\.(?!\.)[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?
      | := | \.\. | \S""",
    re.VERBOSE | re.DOTALL,
)
_NAME: Final = re.compile(r"[^\W\d]")
_NUMBER: Final = re.compile(r"[-+]?\.?[0-9]")
_CLOSERS: Final = {"(*": "*)", "/*": "*/", "//": ""}


class Named(Protocol):
    @property
    def name(self) -> str: ...


def index_by_name(items: Sequence[Named]) -> dict[str, int]:
    """Map each item's upper-case name to its index. FCL names are case-insensitive."""
    return {item.name.upper(): item_index for item_index, item in enumerate(items)}


class TokenStream:
    """A cursor over tokens. `text` is the next token ("" at the end), `keyword` its upper case."""

    def __init__(self, source: str, origin: str) -> None:
        self._source = source.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        self._origin = origin
        self._matches: Iterator[re.Match[str]] = _TOKEN.finditer(self._source)
        self.text = self.keyword = ""
        self.offset = self.previous_offset = 0
        self.take()

    def take(self) -> str:
        token, self.previous_offset = self.text, self.offset
        for match in self._matches:
            self.text, self.offset = match[0], match.start()
            closer = _CLOSERS.get(self.text[:2])
            if closer is None:
                break
            if not self.text[2:].endswith(closer):
                self.fail(f"unterminated comment. Close it with {closer}")
        else:
            self.text = ""
        self.keyword = self.text.upper()
        return token

    def peek(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        return pattern.match(self._source, self.offset)

    def take_match(self, match: re.Match[str]) -> None:
        """Advance past `match`, a result of `peek`."""
        self._matches, self.offset = _TOKEN.finditer(self._source, match.end()), match.end() - 1
        self.take()

    def get_line(self, offset: int | None = None) -> int:
        return self._source.count("\n", 0, self.offset if offset is None else offset) + 1

    def fail(self, message: str, offset: int | None = None) -> NoReturn:
        raise UserError(f"{self._origin}, line {self.get_line(offset)}: {message}")

    def fail_unexpected(self, expected: str, offset: int | None = None) -> NoReturn:
        actual = repr(self.text[:MAX_NAME_LENGTH]) if self.text else "the end of the file"
        self.fail(f"expected {expected}, found {actual}.", offset)

    def accept(self, keyword: str) -> bool:
        """Take the next token if it equals `keyword`, and return whether it did."""
        if self.keyword != keyword:
            return False
        self.take()
        return True

    def expect(self, keyword: str) -> None:
        if not self.accept(keyword):
            # A missing semicolon is detected on the next line, but belongs to the previous one.
            offset = self.previous_offset if keyword == ";" else None
            self.fail_unexpected(keyword if keyword[0].isalpha() else repr(keyword), offset)

    def is_at_number(self) -> bool:
        return _NUMBER.match(self.text) is not None

    def take_number(self) -> float:
        if not self.is_at_number():
            self.fail_unexpected("a number")
        if abs(float(self.text)) > MAX_NUMBER:
            self.fail(f"numbers must be within ±{MAX_NUMBER:g}.")
        return float(self.take())

    def take_name(self, description: str) -> str:
        if not _NAME.match(self.text) or RESERVED.fullmatch(self.text):
            self.fail_unexpected(f"the name of {description}")
        if len(self.text) > MAX_NAME_LENGTH:
            self.fail(f"a name has at most {MAX_NAME_LENGTH} characters.")
        return self.take()

    def take_choice(
        self, indices: Mapping[str, int], items: Sequence[Named], description: str
    ) -> int:
        """Take the name of one of `items`, and return its index from `indices`."""
        item_index = indices.get(self.keyword)
        if item_index is None:
            name = self.take_name(description)
            hint = format_choice_hint(name, [item.name for item in items])
            self.fail(f"{name} is not {description}{hint}", self.previous_offset)
        self.take()
        return item_index
