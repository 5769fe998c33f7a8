"""Limits on the keys of a TOML document, checked before parsing to bound memory use."""

import re
from pathlib import Path

from edge_diag.errors import UserError

# tomllib needs memory quadratic in the number of parts of a key, and about 1 kB per table.
MAX_KEY_PARTS = 16
MAX_TABLES = 250_000
MAX_VALUES = 500_000  # pydantic needs about 1.5 kB per invalid value

_KEY_PART = r"""(?:[A-Za-z0-9_-]++|"(?:[^"\\\n]|\\.)*+"?|'[^'\n]*+'?)"""
_KEY_PART_PATTERN = re.compile(_KEY_PART)
_TOKEN_PATTERN = re.compile(
    r'"""(?:[^"\\]|\\[\s\S]|"(?!""))*+(?:"{3,5})?'  # multi-line strings and comments are skipped
    r"|'''(?:[^']|'(?!''))*+(?:'{3,5})?"
    r"|#.*"
    r"|(?P<inline_table>\{)|(?P<comma>,)"
    rf"|(?P<header>^[ \t]*+\[(?P<array>\[)?[ \t]*+(?!'''|\"\"\"))?"
    rf"(?P<key>{_KEY_PART}(?:[ \t]*+\.[ \t]*+{_KEY_PART})*+)(?P<assignment>[ \t]*+=)?",
    re.MULTILINE,
)


def check_key_limits(path: Path, text: str) -> None:
    """Raise UserError if `text` exceeds a limit of this module. Runs in linear time."""
    table_ids: dict[tuple[int, str], int] = {}  # by the parent's id and the table's name
    current_table_id = value_count = 0
    for token in _TOKEN_PATTERN.finditer(text):
        value_count += bool(token["assignment"] or token["comma"])
        if token["inline_table"]:
            table_ids[token.start(), "{"] = len(table_ids) + 1
        elif token["key"]:
            parts = _KEY_PART_PATTERN.findall(token["key"])
            if len(parts) > MAX_KEY_PARTS:
                line_number = text.count("\n", 0, token.start()) + 1
                raise UserError(
                    f"{path}, line {line_number}: the dotted key has {len(parts):,} parts, and the "
                    f"limit is {MAX_KEY_PARTS}. Correct or remove that line."
                )
            if token["header"] or token["assignment"]:
                table_id = 0 if token["header"] else current_table_id
                for part in parts if token["header"] else parts[:-1]:
                    table_id = table_ids.setdefault((table_id, part), len(table_ids) + 1)
                if token["array"]:  # each occurrence of the header starts a new table
                    table_id = table_ids[token.start(), "[["] = len(table_ids) + 1
                if token["header"]:
                    current_table_id = table_id
        if len(table_ids) > MAX_TABLES or value_count > MAX_VALUES:
            raise UserError(
                f"{path} has more than {MAX_TABLES:,} tables or {MAX_VALUES:,} values. Describe "
                "identical units with one template and `count`, or split the config."
            )
