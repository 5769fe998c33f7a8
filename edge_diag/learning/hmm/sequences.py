"""Reading of symbol sequences from a plain list, a table or a recording of signals."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from edge_diag.arrays import Ints
from edge_diag.common.formatting import format_choice_hint, normalize_name
from edge_diag.common.text_encoding import open_text
from edge_diag.diagnosis.hmm.algorithms import MAX_CELLS, DiscreteHmm, SymbolSequence
from edge_diag.diagnosis.hmm.discrete_model import DiscreteModel
from edge_diag.diagnosis.hmm.toml_format import SEPARATORS, HmmFile
from edge_diag.errors import UserError
from edge_diag.recordings.reader import read_recording
from edge_diag.recordings.recording import ReadOptions, Recording, find_name

SYMBOL_COLUMN = "symbol"

_SPACES = str.maketrans(dict.fromkeys(SEPARATORS + "\"'\ufeff", " "))
_CHUNK_CHARACTERS = 2**20


class _NameIndex(dict[str, int]):
    """Maps names to indices, ignoring case where the match is unique."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__((name, code) for code, name in enumerate(names))
        self._names = names

    def __missing__(self, token: str) -> int:
        matches = [
            code
            for code, name in enumerate(self._names)
            if normalize_name(name) == normalize_name(token)
        ]
        if len(matches) != 1:
            raise KeyError(token)
        self[token] = matches[0]
        return matches[0]


def encode_symbols(hmm: DiscreteHmm, text: str, offset: int = 0) -> Ints:
    """Return the symbol indices in `text`. `offset` symbols precede it, for error positions."""
    tokens = text.translate(_SPACES).split()
    try:
        return np.fromiter(map(_NameIndex(hmm.symbols).__getitem__, tokens), np.int64, len(tokens))
    except KeyError as error:
        (token,) = error.args
        raise UserError(
            f"Symbol {offset + tokens.index(token) + 1}, {token[:80]!r}, is not in the model"
            f"{format_choice_hint(token, hmm.symbols)}"
        ) from None


def read_sequences(
    path: Path,
    model: HmmFile,
    options: ReadOptions,
    *,
    with_states: bool,
    on_read: Callable[[Recording], None] = lambda _: None,
) -> list[SymbolSequence]:
    """Read the contiguous sequences in `path`. Missing symbols and idle periods separate them."""
    if _is_symbol_list(path, model, options):
        return [SymbolSequence(str(path), _read_symbol_list(path, model.hmm, options))]
    recording = read_recording(path, replace(options, categorical_columns=(SYMBOL_COLUMN,)))
    on_read(recording)
    if model.live is None or find_name(SYMBOL_COLUMN, recording.names) is not None:
        symbols = _encode_symbol_column(recording, model.hmm)
        rows, is_start = np.arange(len(symbols)), np.zeros(len(symbols), np.bool_)
    else:
        live = DiscreteModel(model.hmm, model.live)
        if recording.time_s is None:
            raise UserError(f"{path} has no times. Give the time between rows with --period.")
        live.check_period(recording.period_s or model.live.period_s)
        rows, symbols, is_start = live.derive_symbols(
            recording.time_s, recording.select(live.signals)
        )
    states = _encode_states(recording, model)[rows] if with_states and recording.states else None

    has_symbol = symbols >= 0
    is_start[1:] |= has_symbol[1:] != has_symbol[:-1]
    edges = [0, *(np.flatnonzero(is_start[1:]) + 1), len(symbols)]
    sequences = [
        SymbolSequence(
            f"{path}, from row {rows[start] + 1}",
            symbols[start:stop],
            None if states is None else states[start:stop],
        )
        for start, stop in pairwise(edges)
        if start < stop and has_symbol[start]
    ]
    if not sequences:
        raise UserError(f"No row of {path} gives a symbol. Check it against the model's [live].")
    return sequences


def _is_symbol_list(path: Path, model: HmmFile, options: ReadOptions) -> bool:
    """Return whether `path` is a plain list of symbols, without a header of column names."""
    if not path.is_file() or path.suffix.lower() in (".xlsx", ".xlsm"):
        return False
    head = normalize_name(next(_iter_text_chunks(path, options), "")[:65_536])
    headers = {SYMBOL_COLUMN, *map(normalize_name, model.live.signals if model.live else ())}
    headers -= set(map(normalize_name, model.hmm.symbols))
    return not any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", head) for name in headers)


def _iter_text_chunks(path: Path, options: ReadOptions) -> Iterator[str]:
    with open_text(path, options.encoding) as file:
        while chunk := file.read(_CHUNK_CHARACTERS):
            yield chunk


def _read_symbol_list(path: Path, hmm: DiscreteHmm, options: ReadOptions) -> Ints:
    parts, count, partial_token = [], 0, ""
    try:
        for chunk in _iter_text_chunks(path, options):
            # The last token may continue in the next chunk.
            text = (partial_token + chunk).translate(_SPACES)
            partial_token = "" if text[-1].isspace() else text[-100:].split()[-1]
            parts.append(encode_symbols(hmm, text[: len(text) - len(partial_token)], count))
            count += len(parts[-1])
            if count * len(hmm.states) > MAX_CELLS:
                break
        return hmm.validate_sequence(
            np.concatenate([*parts, encode_symbols(hmm, partial_token, count)])
        )
    except UserError as error:
        is_first_symbol = str(error).startswith("Symbol 1,")
        hint = f" (if the file is a table, call its column `{SYMBOL_COLUMN}`)" * is_first_symbol
        raise UserError(f"{path}: {error}{hint}") from None


def _encode_symbol_column(recording: Recording, hmm: DiscreteHmm) -> Ints:
    column = recording.index(SYMBOL_COLUMN)
    values = recording.values[:, column]
    present = ~np.isnan(values)
    distinct, first, inverse = np.unique(values[present], return_index=True, return_inverse=True)
    tokens = recording.modalities[recording.names[column]]
    name_index, codes = _NameIndex(hmm.symbols), []
    for value, row in zip(distinct, np.flatnonzero(present)[first], strict=True):
        token = tokens[int(value)]
        try:
            codes.append(name_index[token])
        except KeyError:
            raise UserError(
                f"{recording.source}, row {row + 1}: the symbol {token[:80]!r} is not in the model"
                f"{format_choice_hint(token, hmm.symbols)}"
            ) from None
    symbols = np.full(len(values), -1)
    symbols[present] = np.array(codes, np.int64)[inverse]
    return symbols


def _encode_states(recording: Recording, model: HmmFile) -> Ints:
    """Return each row's true state index in `model`; negative if it is unlabelled or idle."""
    idle = model.live.idle_state if model.live else None
    name_index, codes = _NameIndex(model.hmm.states), []
    for name in recording.states:
        try:
            codes.append(
                -1 if idle and normalize_name(name) == normalize_name(idle) else name_index[name]
            )
        except KeyError:
            raise UserError(
                f"{recording.source}: the state {name[:80]!r} is not in the model"
                f"{format_choice_hint(name, model.hmm.states)}"
            ) from None
    states: Ints = np.array([*codes, -1])[recording.labels]
    return states
