"""The TOML format of a discrete HMM.

It is validated without pydantic, whose import would double the run time of `hmm decode`.
"""

import re
import tomllib
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.common.formatting import format_choice_hint
from edge_diag.diagnosis.hmm.algorithms import DiscreteHmm
from edge_diag.errors import UserError, format_toml_error
from edge_diag.formulas.parser import Formula, FormulaError, parse_formula

VERSION = 1
MAX_NAMES = 500
MAX_CHARACTERS = 8_000_000
SEPARATORS = ",;"
"""The characters that separate symbols in a list, in addition to whitespace."""

_ARRAYS = ("start", "transition", "emission")
_KEYS = ("version", "states", "symbols", *_ARRAYS, "live")
_LIVE_KEYS = ("period_s", "signals", "normal", "active_when", "idle_state", "symbols")
_SUM_TOLERANCE = 0.0015  # allows 0.333 for one third


@dataclass(frozen=True)
class LiveSettings:
    """The `[live]` table, which maps a unit's signals to symbols."""

    period_s: float
    signals: tuple[str, ...]
    normal: tuple[str, ...]
    symbols: dict[str, Formula]
    """The condition of each symbol, in order of precedence."""
    active_when: Formula | None
    idle_state: str | None


@dataclass(frozen=True)
class HmmFile:
    hmm: DiscreteHmm
    live: LiveSettings | None


def parse_hmm(text: str, *, allow_uniform: bool = False) -> HmmFile:
    """Parse and validate `text`. With `allow_uniform`, all three arrays may be omitted."""
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"An HMM file has at most {MAX_CHARACTERS:,} characters.")
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        mistake = format_toml_error(text, error)
        raise UserError(
            f"This is not an HMM in TOML: {mistake}. See docs/reference/hmm.md."
        ) from None
    if type(table.get("version", VERSION)) is not int:
        raise UserError(f"Write `version = {VERSION}`, as a whole number with no quotes.")
    if table.get("version", VERSION) != VERSION:
        raise UserError(
            f"This HMM has version {table['version']!r}, and this edge-diag reads version "
            f"{VERSION}. Upgrade edge-diag."
        )
    _check_known_names(table, _KEYS, "key")
    states, symbols = _parse_names(table, "states"), _parse_names(table, "symbols")
    for symbol in symbols:
        if re.search(rf"[\s\"'{SEPARATORS}]", symbol):
            raise UserError(
                f"The symbol {symbol!r} cannot hold a space, quote, comma or semicolon."
            )
    if not allow_uniform or any(key in table for key in _ARRAYS):
        start = _parse_row(_get_required(table, "start"), "`start`", states)
        transition = _parse_matrix(table, "transition", states, states)
        emission = _parse_matrix(table, "emission", states, symbols)
    else:
        start = np.full(len(states), 1 / len(states))
        transition = np.tile(start, (len(states), 1))
        emission = np.full((len(states), len(symbols)), 1 / len(symbols))
    hmm = DiscreteHmm(states, symbols, start, transition, emission)
    return HmmFile(hmm, _parse_live_table(table["live"], hmm) if "live" in table else None)


def format_hmm_toml(hmm: DiscreteHmm, live: LiveSettings | None) -> str:
    import tomli_w

    def format_names(items: tuple[str, ...]) -> str:
        quoted = (tomli_w.dumps({"x": item}).removeprefix("x = ").strip() for item in items)
        return f"[{', '.join(quoted)}]"

    lines = [f"version = {VERSION}", f"states = {format_names(hmm.states)}"]
    lines += [f"symbols = {format_names(hmm.symbols)}", f"start = {hmm.start.tolist()}"]
    for key, matrix in (("transition", hmm.transition), ("emission", hmm.emission)):
        rows = zip(matrix.tolist(), hmm.states, strict=True)
        lines += [f"{key} = [", *(f"    {row},  # {state}" for row, state in rows), "]"]
    if live is None:
        return "\n".join([*lines, ""])
    table: dict[str, Any] = {"period_s": live.period_s, "signals": live.signals}
    if live.active_when is not None:
        table |= {"active_when": live.active_when.text, "idle_state": live.idle_state}
    table["normal"] = live.normal
    table["symbols"] = {symbol: formula.text for symbol, formula in live.symbols.items()}
    return "\n".join([*lines, "", tomli_w.dumps({"live": table})])


def _check_known_names(names: Collection[str], known: Collection[str], description: str) -> None:
    for name in names:
        if name not in known:
            raise UserError(f"Unknown {description} {name[:80]!r}{format_choice_hint(name, known)}")


def _get_required(table: dict[str, Any], key: str, prefix: str = "") -> Any:
    if key not in table:
        raise UserError(f"`{prefix}{key}` is missing. See docs/reference/hmm.md.")
    return table[key]


def _is_name(name: object) -> bool:
    return (
        isinstance(name, str)
        and 0 < len(name) <= 64
        and name.strip() == name
        and name.isprintable()
    )


def _parse_names(table: dict[str, Any], key: str, prefix: str = "") -> tuple[str, ...]:
    names = _get_required(table, key, prefix)
    if not (isinstance(names, list) and 0 < len(names) <= MAX_NAMES and all(map(_is_name, names))):
        raise UserError(
            f"`{prefix}{key}` must list 1 to {MAX_NAMES} names in quotes, each of up to 64 "
            'characters with no space at its ends, such as ["a", "b"].'
        )
    for index, name in enumerate(names):
        if name in names[:index]:
            raise UserError(f"`{prefix}{key}` names {name!r} twice.")
    return tuple(names)


def _parse_row(row: object, location: str, columns: tuple[str, ...]) -> Floats:
    if not isinstance(row, list) or len(row) != len(columns):
        column_names = ", ".join(columns[:20])
        raise UserError(
            f"{location} needs {len(columns)} probabilities, one each for {column_names}."
        )
    for value, column in zip(row, columns, strict=True):
        if type(value) not in (int, float) or not 0 <= value <= 1:
            raise UserError(
                f"{location} has {value!r:.40} for {column}; write a number from 0 to 1."
            )
    array = np.array(row, np.float64)
    total = float(array.sum())
    if abs(total - 1) > _SUM_TOLERANCE:
        raise UserError(f"{location} sums to {total:.6g}; it must sum to 1.")
    return array if abs(total - 1) < 1e-12 else array / total


def _parse_matrix(
    table: dict[str, Any], key: str, states: tuple[str, ...], columns: tuple[str, ...]
) -> Floats:
    rows = _get_required(table, key)
    if not isinstance(rows, list) or len(rows) != len(states):
        raise UserError(f"`{key}` needs {len(states)} rows, one for each state.")
    pairs = zip(rows, states, strict=True)
    return np.array(
        [_parse_row(row, f"The row of {state} in `{key}`", columns) for row, state in pairs]
    )


def _parse_condition(text: object, key: str, signals: tuple[str, ...]) -> Formula:
    if isinstance(text, str):
        try:
            formula = parse_formula(text, signals)
        except FormulaError as error:
            raise UserError(f"`live.{key}`: {error}") from None
        if formula.is_condition or formula.is_name:
            return formula
    raise UserError(f'`live.{key}` must be a condition in quotes, such as "{signals[0]} > 5".')


def _parse_live_table(table: object, hmm: DiscreteHmm) -> LiveSettings:
    if not isinstance(table, dict):
        raise UserError("`live` must be a table, headed [live].")
    _check_known_names(table, _LIVE_KEYS, "key in [live]")
    period_s = _get_required(table, "period_s", "live.")
    if type(period_s) not in (int, float) or not 0.001 <= period_s <= 86_400:
        raise UserError("`live.period_s` must be a number of seconds, from 0.001 to 86400.")
    signals = _parse_names(table, "signals", "live.")

    conditions = _get_required(table, "symbols", "live.")
    if not isinstance(conditions, dict) or not conditions:
        raise UserError('[live.symbols] needs a line for each symbol, such as high = "level > 5".')
    _check_known_names(conditions, hmm.symbols, "symbol in [live.symbols]")
    for symbol in hmm.symbols:
        if symbol not in conditions:
            raise UserError(f"[live.symbols] has no condition for {symbol}. Add one.")
    symbols = {
        key: _parse_condition(text, f"symbols.{key}", signals) for key, text in conditions.items()
    }

    active_when = idle_state = None
    states = hmm.states
    if "active_when" in table:
        active_when = _parse_condition(table["active_when"], "active_when", signals)
        idle_state = table.get("idle_state", "normal")
        if not _is_name(idle_state) or idle_state in states:
            raise UserError("Set `live.idle_state` to a name that is not among `states`.")
        states = (*states, idle_state)
    elif "idle_state" in table:
        raise UserError("`live.idle_state` needs `live.active_when`. Add that, or remove this.")
    if any(state.lower() == "unknown" for state in states):
        raise UserError("The state name `unknown` is reserved. Rename that state.")

    normal: tuple[str, ...] = (idle_state,) if idle_state else ()
    if "normal" in table or not idle_state:
        normal = _parse_names(table, "normal", "live.")
        _check_known_names(normal, states, "state in `live.normal`")
    return LiveSettings(float(period_s), signals, normal, symbols, active_when, idle_state)
