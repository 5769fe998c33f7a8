"""`sessions.json`, which preserves console logins across a restart.

The file holds SHA-256 digests only, so its content cannot be used to log in.
"""

from pathlib import Path
from typing import Final, Literal

import structlog
from pydantic import BaseModel, ConfigDict, ValidationError

from edge_diag.common.private_files import write_private_file
from edge_diag.errors import UserError

log = structlog.get_logger()

FILE_NAME: Final = "sessions.json"


class StoredSession(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    user: str
    credential_digest: str  # of the account's password hash at login
    last_used_s: float  # Unix time


class _FileContent(BaseModel):
    version: Literal[1]
    sessions: dict[str, StoredSession]  # by the digest of the cookie's token


def load_sessions(path: Path) -> dict[str, StoredSession]:
    """Return the sessions in `path`, or none if it is missing, corrupt or of another version."""
    try:
        return _FileContent.model_validate_json(path.read_bytes()).sessions
    except FileNotFoundError:
        return {}
    except (OSError, ValidationError):
        log.warning("cannot read the session file; all users must log in again", path=str(path))
        return {}


def save_sessions(path: Path, sessions: dict[str, StoredSession], *, is_revocation: bool) -> bool:
    """Replace `path` with `sessions`, and return whether that succeeded.

    If the write fails and `is_revocation` is true, the old file is deleted, because a restart
    would otherwise restore the revoked session. Deletion needs no free disk space.
    """
    try:
        write_private_file(
            path, _FileContent(version=1, sessions=sessions).model_dump_json().encode()
        )
    except (OSError, UserError) as error:
        log.warning("cannot save the console's sessions", path=str(path), reason=str(error))
        if is_revocation:
            _delete_file(path)
        return False
    return True


def _delete_file(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(
            f"The logout lasts only until the service restarts, because {path.name} cannot be "
            f"changed: {error.strerror}. Make the state directory writable."
        ) from None
