"""`edge-diag hmm`: decode and fit discrete hidden Markov models."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge_diag.cli.inputs import INPUT_FILE, OUTPUT_FILE, add_reading_options, show_notes
from edge_diag.cli.options import BoundedFloat
from edge_diag.errors import UserError

if TYPE_CHECKING:
    from edge_diag.diagnosis.hmm.algorithms import Decoding, DiscreteHmm
    from edge_diag.diagnosis.hmm.toml_format import HmmFile
    from edge_diag.recordings.recording import ReadOptions

_MAX_PRINTED_STATES = 60


@click.group()
def command() -> None:
    """Decode and fit discrete hidden Markov models, written in TOML (see docs/reference/hmm.md)."""


@command.command(
    "decode", short_help="The probability of a sequence, its best path and the next state."
)
@click.argument("model", type=INPUT_FILE)
@click.argument("symbols", nargs=-1, metavar="SYMBOL...")
@click.option("-f", "--file", type=INPUT_FILE, help="Take the sequence from a file.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with the whole path.")
@add_reading_options
def decode_command(
    model: Path, symbols: tuple[str, ...], file: Path | None, as_json: bool, reading: "ReadOptions"
) -> None:
    """Give the probability of a sequence, its most likely path of states, and the next state.

    \b
    Example: edge-diag hmm decode config/anode_effect.hmm.toml BV CA BV CA SV
    """
    from edge_diag.diagnosis.hmm.algorithms import MAX_INTERPRETED_WORK, decode_sequence
    from edge_diag.learning.hmm.sequences import encode_symbols, read_sequences

    if bool(symbols) == bool(file):
        raise click.UsageError("Give the symbols either after the model or with --file.")
    hmm_file = _load_hmm_file(model)
    if file:
        first, *others = read_sequences(
            file, hmm_file, reading, with_states=False, on_read=show_notes
        )
        if others:
            raise UserError(
                f"{file} holds {len(others) + 1} sequences, separated by rows that give no symbol; "
                f"the second is {others[0].source}. Decode each, or use `edge-diag diagnose`."
            )
        sequence = first.symbols
    elif len(symbols) == 1 and symbols[0] not in hmm_file.hmm.symbols and Path(symbols[0]).suffix:
        raise UserError(f"{symbols[0]} is not a symbol of the model. For a file, put --file first.")
    else:
        sequence = encode_symbols(hmm_file.hmm, " ".join(symbols))
    work = len(sequence) * (len(hmm_file.hmm.states) ** 2 + 10)
    decoding = decode_sequence(hmm_file.hmm, sequence, compiled=work > MAX_INTERPRETED_WORK)
    click.echo((_format_json if as_json else _format_text)(hmm_file.hmm, decoding), color=True)


def _format_json(hmm: "DiscreteHmm", decoding: "Decoding") -> str:
    import numpy as np

    return json.dumps(
        {
            "path": np.array(hmm.states, object)[decoding.path].tolist(),
            "path_probability": math.exp(decoding.log_path_probability),
            "probability": math.exp(decoding.log_probability),
            "next_state": hmm.states[decoding.next_state],
            "log_path_probability": decoding.log_path_probability,
            "log_probability": decoding.log_probability,
        }
    )


def _format_text(hmm: "DiscreteHmm", decoding: "Decoding") -> str:
    path = " ".join(hmm.states[state] for state in decoding.path[:_MAX_PRINTED_STATES])
    if len(decoding.path) > _MAX_PRINTED_STATES:
        path += f" … ({len(decoding.path):,} states; --json gives them all)"
    next_probability = decoding.next_probabilities[decoding.next_state]
    return (
        f"Most likely path:        {path}\nProbability of the path: "
        f"{_format_probability(decoding.log_path_probability)}\nOf the sequence:         "
        f"{_format_probability(decoding.log_probability)}\nMost likely next state:  "
        f"{hmm.states[decoding.next_state]} ({100 * next_probability:.0f} %)"
    )


def _format_probability(log_probability: float) -> str:
    if log_probability > -700:
        return f"{math.exp(log_probability):.4g} (natural log {log_probability:.4f})"
    exponent, fraction = divmod(log_probability / math.log(10), 1)  # too small for a float
    return f"{10**fraction:.3f}e{exponent:.0f} (natural log {log_probability:.4f})"


@command.command("fit", short_help="Estimate a model's probabilities from sequences.")
@click.argument("model", type=INPUT_FILE)
@click.argument("files", nargs=-1, required=True, type=INPUT_FILE, metavar="FILE...")
@click.option("-o", "--output", required=True, type=OUTPUT_FILE, help="The fitted model.")
@click.option(
    "--method",
    type=click.Choice(["counting", "baum-welch"], case_sensitive=False),
    help="[default: counting if the files have states, else baum-welch]",
)
@click.option(
    "--pseudocount",
    type=BoundedFloat(0, 1e9),
    help="Add this to every count.  [default: 1 for a model with a [live] table, else 0]",
)
@click.option("--iterations", default=500, type=click.IntRange(1), help="The limit for Baum–Welch.")
@click.option(
    "--seed", default=0, type=click.IntRange(0), help="For a model with no probabilities."
)
@add_reading_options
def fit_command(
    model: Path,
    files: tuple[Path, ...],
    output: Path,
    method: str | None,
    pseudocount: float | None,
    iterations: int,
    seed: int,
    reading: "ReadOptions",
) -> None:
    """Estimate MODEL's probabilities from FILEs, by counting or by Baum–Welch.

    A file is a list of symbols, a table with the columns `symbol` and `state`, or a recording of
    the signals in the model's [live] table. MODEL needs only `states` and `symbols`.
    """
    from edge_diag.cli.output import show_progress_bar
    from edge_diag.common.files import check_output_is_not_input, write_text
    from edge_diag.diagnosis.hmm.toml_format import format_hmm_toml
    from edge_diag.learning.hmm.fitting import fit_hmm
    from edge_diag.learning.hmm.sequences import read_sequences

    check_output_is_not_input(output, [model, *files, reading.labels_file])
    hmm_file = _load_hmm_file(model, allow_uniform=True)
    with_states = method != "baum-welch"
    sequences = [
        sequence
        for file in files
        for sequence in read_sequences(
            file, hmm_file, reading, with_states=with_states, on_read=show_notes
        )
    ]
    with show_progress_bar() as progress:
        result = fit_hmm(
            hmm_file,
            sequences,
            method,
            pseudocount=pseudocount,
            iterations=iterations,
            seed=seed,
            progress=progress,
        )
    write_text(output, f"# {result.summary}\n{format_hmm_toml(result.hmm, hmm_file.live)}")
    for note in result.notes:
        click.echo(f"Note: {note}", err=True)
    click.echo(f"{result.summary} Wrote {output}.")


def _load_hmm_file(path: Path, *, allow_uniform: bool = False) -> "HmmFile":
    from edge_diag.diagnosis.hmm.toml_format import parse_hmm
    from edge_diag.diagnosis.loader import read_model_text

    text = read_model_text(path)
    if text.lstrip().startswith("{"):
        raise UserError(f"{path} is a trained model, not a discrete HMM. Use `edge-diag diagnose`.")
    try:
        return parse_hmm(text, allow_uniform=allow_uniform)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
