"""The exception for user errors, and formatting of TOML syntax errors."""

import re

_TOML_HINTS = {
    r"[“”„‘’]": "Use straight quotes",
    r"\xa0": "Retype its spaces: one of them is a no-break space",
    r'"[^"]*\\[^"]*"': "Write a path with / in place of \\",
    r"=\s*-?\d+,\d": "Write a decimal point, not a comma",
    r"=\s*(True|False|TRUE|FALSE)\b": "Write true and false in small letters",
    r"=\s*(?!true\b|false\b)[^\W\d]": "Put text in quotes",
}


class UserError(Exception):
    """An error that the user can correct. The message names the cause and the fix."""


def format_toml_error(text: str, error: Exception) -> str:
    """Return the message of the TOML parser's `error`, with a hint for a common mistake.

    The offending line of `text` is not quoted, because it may contain a password.
    """
    line_match = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(line_match[1]) - 1].partition("#")[0][:1000] if line_match else ""
    hints = (f". {hint}" for pattern, hint in _TOML_HINTS.items() if re.search(pattern, line))
    return f"{error}{next(hints, '')}"
