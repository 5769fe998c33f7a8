import json
import random
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

from edge_diag.cli.main import main
from edge_diag.diagnosis.hmm.toml_format import format_hmm_toml, parse_hmm
from edge_diag.diagnosis.loader import load_model
from edge_diag.learning.hmm import sequences
from tests.support.hmms import ANODE_MODEL, enumerate_paths, make_hmm

SYMBOLS = ["BV", "CA", "BV", "CA", "SV"]


@pytest.fixture
def decode_json(run_cli):
    def decode_json(*arguments):
        return json.loads(run_cli("hmm", "decode", ANODE_MODEL, *arguments, "--json").stdout)

    return decode_json


@pytest.fixture
def fit_model(run_cli, tmp_path):
    def fit_model(model, *arguments):
        result = run_cli("hmm", "fit", model, *arguments, "-o", tmp_path / "out.toml")
        return parse_hmm((tmp_path / "out.toml").read_text()).hmm, result.output

    return fit_model


def write_file(path, text):
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def test_decode_json_has_documented_keys_and_values(decode_json):
    model, output = parse_hmm(ANODE_MODEL.read_text()).hmm, decode_json(*SYMBOLS)
    paths = enumerate_paths(model, [model.symbols.index(symbol) for symbol in SYMBOLS])
    best, total = max(paths, key=paths.get), sum(paths.values())
    next_probabilities = sum(p * model.transition[path[-1]] for path, p in paths.items())
    assert output == {
        "path": [model.states[state] for state in best],
        "path_probability": pytest.approx(paths[best]),
        "probability": pytest.approx(total),
        "next_state": model.states[next_probabilities.argmax()],
        "log_path_probability": pytest.approx(np.log(paths[best])),
        "log_probability": pytest.approx(np.log(total)),
    }


def test_decode_prints_probability_below_float_range(run_cli, tmp_path):
    model = write_file(
        tmp_path / "m.toml", format_hmm_toml(make_hmm([1], [[1]], [[0.5, 0.5]]), None)
    )
    text = run_cli("hmm", "decode", model, *["o0"] * 2000).output
    assert "8.710e-603" in text
    assert "2,000 states" in text


@pytest.mark.slow
def test_short_decode_does_not_import_numba():
    command = [sys.executable, "-X", "importtime", "-m", "edge_diag", "hmm", "decode"]
    process = subprocess.run(
        [*command, ANODE_MODEL, "BV"], capture_output=True, text=True, check=True
    )
    assert "numpy" in process.stderr
    assert "numba" not in process.stderr


@pytest.mark.parametrize(
    "text",
    [
        "BV CA BV CA SV",
        "\ufeffbv\r\nca\r\n\r\nBV\r\nCA\r\nSV\r\n",
        '"BV","CA";BV,\tCA, SV',
        "BV\r\nCA\r\nBV\r\nCA\r\nSV\r\n".encode("utf-16"),
        "Symbol\nBV\nCA\nBV\nCA\nSV\n",
        "state;symbol\nBP;BV\nBP;CA\nBP;BV\nRA;CA\nSP;SV\n",
    ],
)
def test_decode_file_equals_decode_arguments(decode_json, tmp_path, text):
    assert decode_json("--file", write_file(tmp_path / "s.csv", text)) == decode_json(*SYMBOLS)


def test_symbol_list_is_read_across_chunks(run_cli, decode_json, tmp_path, monkeypatch):
    monkeypatch.setattr(sequences, "_CHUNK_CHARACTERS", 7)
    file = write_file(tmp_path / "s.txt", " ".join(SYMBOLS * 9))
    assert decode_json("--file", file) == decode_json(*SYMBOLS * 9)
    write_file(file, " ".join([*SYMBOLS * 9, "XX", "BV"]))
    assert (
        "Symbol 46, 'XX'" in run_cli("hmm", "decode", ANODE_MODEL, "-f", file, exit_code=1).output
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["o0", "o7"], "Symbol 2, 'o7', is not in the model"),
        (
            ["o0", "o0", "o1"],
            "impossible under the model: no state that can be reached at symbol 3",
        ),
        ([], "either after the model or with --file"),
        (["night.txt"], "--file"),
        ([","], "empty"),
    ],
)
def test_decode_reports_invalid_sequence(run_cli, tmp_path, arguments, message):
    model = write_file(tmp_path / "m.toml", format_hmm_toml(make_hmm([1], [[1]], [[1, 0]]), None))
    result = run_cli("hmm", "decode", model, *arguments, "--json", exit_code=1 if arguments else 2)
    assert message in result.stderr
    assert not result.stdout


def test_fuzzed_symbol_list_is_decoded_or_rejected(tmp_path):
    rng = random.Random(0)
    fragments = [b"BV", b"CA ", b" ", b"\n", b",", b'"', b"\0", b"\xff\xfe", b"x" * 300, b"\xc3"]
    codes = set()
    for _ in range(150):
        file = write_file(tmp_path / "s.txt", b"".join(rng.choices(fragments, k=rng.randrange(5))))
        result = CliRunner().invoke(
            main, ["hmm", "decode", str(ANODE_MODEL), "--file", str(file)], catch_exceptions=False
        )
        codes.add(result.exit_code)
        assert len(result.output) < 1000
    assert codes == {0, 1}


def test_fit_counts_table_with_numeric_symbols(fit_model, tmp_path):
    model = write_file(tmp_path / "m.toml", 'states = ["a", "b"]\nsymbols = ["2", "1"]')
    table = write_file(tmp_path / "t.csv", "state,symbol\na,1\na,2\nB,2\nb,2\nb,2\na,1\n")
    hmm, output = fit_model(model, table)
    assert "6 symbols in 1 sequence by counting" in output
    assert_allclose(hmm.transition, [[1 / 2, 1 / 2], [1 / 3, 2 / 3]])
    assert_allclose(hmm.emission, [[1 / 3, 2 / 3], [1, 0]])


@pytest.mark.parametrize("symbols", [["on", "off"], ["1", "x"], ["01", "1"]])
def test_fit_reads_symbol_column_as_categories(fit_model, tmp_path, symbols):
    model = write_file(tmp_path / "m.toml", f'states = ["a"]\nsymbols = {symbols}')
    table = write_file(tmp_path / "t.csv", "\n".join(["symbol", *symbols[:1] * 3, symbols[1]]))
    assert_allclose(fit_model(model, table)[0].emission, [[0.75, 0.25]])


def test_fit_uses_baum_welch_without_probabilities(fit_model, tmp_path):
    model = write_file(tmp_path / "m.toml", 'states = ["a", "b"]\nsymbols = ["x", "y"]')
    files = [write_file(tmp_path / f"{n}.txt", ("x " * 10 + "y " * 10) * n) for n in (3, 4)]
    hmm, output = fit_model(model, *files)
    assert "140 symbols in 2 sequences" in output
    assert "rename the states" in output
    assert_allclose(np.sort(hmm.emission), [[0, 1], [0, 1]], atol=1e-3)


@pytest.mark.parametrize("method", ["counting", "baum-welch"])
@pytest.mark.slow
def test_fit_to_recording_preserves_live_table(run_cli, fit_model, tmp_path, method):
    recording = tmp_path / "cell.csv"
    run_cli("simulate", "aluminium-cell", "--hours", 12, "--effects-a-day", 200, "-o", recording)
    hmm, _ = fit_model(ANODE_MODEL, recording, "--method", method)
    assert_array_equal(hmm.emission[:2].argmax(axis=1), [0, 1])
    assert all(array.all() for array in hmm.arrays)
    assert_allclose(hmm.transition.diagonal(), 0.8, atol=0.08)
    assert load_model(tmp_path / "out.toml").live == load_model(ANODE_MODEL).live


def test_failed_fit_keeps_existing_files(run_cli, tmp_path):
    model = write_file(tmp_path / "m.toml", ANODE_MODEL.read_text())
    good, bad = (
        write_file(tmp_path / "a.txt", "BV CA"),
        write_file(tmp_path / "b.csv", "state,symbol\nXX,BV\n"),
    )
    assert "also an input" in run_cli("hmm", "fit", model, good, "-o", model, exit_code=1).stderr
    assert (
        "state 'XX' is not in" in run_cli("hmm", "fit", model, bad, "-o", good, exit_code=1).stderr
    )
    assert (model.read_text(), good.read_text()) == (ANODE_MODEL.read_text(), "BV CA")
