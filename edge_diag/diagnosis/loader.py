"""Reading a model file of either kind."""

from pathlib import Path

from edge_diag.diagnosis.interface import DiagnosisModel
from edge_diag.errors import UserError

MAX_MODEL_BYTES = 64 * 2**20


def read_model_text(path: Path) -> str:
    """Return the text of the model file at `path`. Raise UserError if it cannot be a model."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_MODEL_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read the model {path}: {error.strerror}.") from None
    if len(data) > MAX_MODEL_BYTES:
        raise UserError(
            f"{path} is larger than {MAX_MODEL_BYTES // 2**20} MB, the limit for a model. "
            "Is it a recording?"
        )
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(
            f"{path} is not a model: it is not UTF-8 text. If you wrote it, save it as UTF-8; "
            "or make one with `edge-diag train`."
        ) from None


def parse_model(text: str) -> DiagnosisModel:
    """Validate a trained model (JSON) or a hand-written discrete HMM (TOML) in full."""
    # Each kind is imported on demand, so that a service loads only the one that it runs.
    if text.lstrip().startswith("{"):
        from edge_diag.diagnosis.model import LamdaModel

        return LamdaModel.from_json(text)
    from edge_diag.diagnosis.hmm.discrete_model import parse_discrete_model

    return parse_discrete_model(text)


def load_model(path: Path | str) -> DiagnosisModel:
    """Read and validate a model file, naming it in any error."""
    path = Path(path)
    if path.suffix.lower() in (".csv", ".gz", ".xlsx"):
        raise UserError(f"{path} is a recording. Name the model first, and then the recordings.")
    text = read_model_text(path)
    try:
        return parse_model(text)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
