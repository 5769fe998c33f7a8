"""Formatting of names, lists and numbers for messages and reports."""

import difflib
import math
from collections.abc import Collection, Iterable, Sequence
from typing import Final

MISSING_VALUE_TEXT: Final = "–"
MAX_QUOTED_LENGTH: Final = 60
MAX_LISTED_NAMES: Final = 12

_MAX_MATCHED_LENGTH: Final = 80  # difflib takes quadratic time in the length of a name
_DURATION_UNITS: Final = (  # (symbol, seconds per unit, shortest duration that uses the unit)
    ("d", 86_400, 3 * 86_400),
    ("h", 3600, 2 * 3600),
    ("min", 60, 2 * 60),
)


def normalize_name(name: str) -> str:
    """Return the comparison key of a state or column name: case-folded, whitespace collapsed."""
    return " ".join(name.split()).casefold()


def quote_text(text: str) -> str:
    """Quote user input, escaping control characters and truncating to `MAX_QUOTED_LENGTH`."""
    is_too_long = len(text) > MAX_QUOTED_LENGTH
    return repr(f"{text[: MAX_QUOTED_LENGTH - 1]}…" if is_too_long else text)


def format_name_list(names: Sequence[str], max_count: int = MAX_LISTED_NAMES) -> str:
    """Return the first `max_count` names in quotes, as in `'a', 'b' and 3 more`."""
    suffix = f" and {len(names) - max_count} more" if len(names) > max_count else ""
    return ", ".join(quote_text(name) for name in names[:max_count]) + suffix


def join_names(names: Sequence[str], max_count: int = 3) -> str:
    """Return unquoted names as prose: `a, b and c`, or `a, b, c and 2 more`.

    A single name beyond `max_count` is written out instead of `1 more`.
    """
    if len(names) > max_count + 1:
        names = [*names[:max_count], f"{len(names) - max_count} more"]
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def format_suggestion(name: str, choices: Iterable[str]) -> str:
    """Return a "; did you mean ...?" suffix with the choice closest to `name`, or "" if none is."""
    choices_by_key = {choice.casefold(): choice for choice in choices if choice != name}
    matches = difflib.get_close_matches(name[:_MAX_MATCHED_LENGTH].casefold(), choices_by_key, n=1)
    return f"; did you mean `{choices_by_key[matches[0]]}`?" if matches else ""


def format_choice_hint(name: str, choices: Collection[str], max_count: int = 20) -> str:
    """Return `format_suggestion`, or a suffix that lists `choices` if none is close to `name`."""
    names = ", ".join(list(choices)[:max_count]) or "(none)"
    suffix = f" and {len(choices) - max_count} more" if len(choices) > max_count else ""
    return format_suggestion(name, choices) or f"; choose from: {names}{suffix}"


def format_number(value: float | None) -> str:
    """Format `value` with four significant digits, or with all its integer digits if more."""
    if value is None or math.isnan(value):
        return MISSING_VALUE_TEXT
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value + 0:.4g}"


def format_percent(fraction: float | None) -> str:
    """Format `fraction` as a percentage. Only exactly 0 and 1 are shown as 0.0 % and 100.0 %."""
    if fraction is None or math.isnan(fraction):
        return MISSING_VALUE_TEXT
    if 0 < fraction < 0.0005:
        return "<0.1 %"
    return ">99.9 %" if 0.9995 <= fraction < 1 else f"{100 * fraction:.1f} %"


def format_duration(duration_s: float | None) -> str:
    """Format `duration_s` in seconds, minutes, hours or days, depending on its magnitude."""
    if duration_s is None or math.isnan(duration_s):
        return MISSING_VALUE_TEXT
    for symbol, unit_s, min_duration_s in _DURATION_UNITS:
        if duration_s >= min_duration_s:
            return f"{round(duration_s / unit_s, 1):g} {symbol}"
    return f"{duration_s:.3g} s"
