import asyncio
import json
import random
import threading

import pytest

from edge_diag.errors import UserError
from edge_diag.security import accounts as accounts_module
from edge_diag.security import login_throttle
from edge_diag.security.accounts import Accounts, generate_password
from edge_diag.security.login_throttle import LoginThrottle
from edge_diag.security.roles import Role

PASSWORD = "contraseña 1"


@pytest.fixture
def accounts(tmp_path):
    accounts = Accounts(tmp_path / "state")
    accounts.add("anna", Role.OPERATOR, PASSWORD)
    return accounts


async def test_accounts_have_no_default_user(tmp_path):
    assert Accounts(tmp_path).get_roles() == {}
    assert await Accounts(tmp_path).verify("admin", "admin") is None


async def test_verify_accepts_only_correct_password_in_any_unicode_form(accounts):
    assert accounts.get_role(await accounts.verify("anna", "contrasen\u0303a 1")) is Role.OPERATOR
    assert await accounts.verify("anna", "contraseña 2") is None
    assert await accounts.verify("anna", "\ud800") is None
    assert await accounts.verify("nobody", PASSWORD) is None


def test_accounts_file_is_private_and_holds_only_hashes(accounts):
    assert accounts.path.stat().st_mode & 0o777 == 0o600
    assert accounts.path.parent.stat().st_mode & 0o777 == 0o700
    assert "$argon2id$" in accounts.path.read_text() and "contrase" not in accounts.path.read_text()


async def test_login_reflects_changes_by_other_process(accounts, tmp_path):
    login, other_process = await accounts.verify("anna", PASSWORD), Accounts(tmp_path / "state")
    assert "argon2" not in repr(login)
    assert accounts.get_login("anna") == login and accounts.get_login("nobody") is None
    other_process.set_role("anna", Role.VIEWER)
    assert accounts.get_role(login) is Role.VIEWER
    other_process.remove("anna")
    other_process.add("anna", Role.ENGINEER, PASSWORD)
    assert accounts.get_role(login) is None
    login = await accounts.verify("anna", PASSWORD)
    other_process.set_password("anna", generate_password())
    assert accounts.get_role(login) is None


@pytest.mark.parametrize(
    ("name", "password", "cause"),
    [
        ("Anna", PASSWORD, "exists already"),
        ("Anonymous", PASSWORD, "cannot name"),
        ("=cmd()", PASSWORD, "cannot name"),
        ("ben\n", PASSWORD, "cannot name"),
        ("ben", "short", "at least 8"),
        ("ben", "x" * 129, "at most 128"),
    ],
)
def test_add_rejects_invalid_name_or_password(accounts, name, password, cause):
    with pytest.raises(UserError, match=cause):
        accounts.add(name, Role.VIEWER, password)
    assert accounts.get_roles() == {"anna": Role.OPERATOR}


def test_concurrent_adds_lose_no_account(tmp_path):
    threads = [
        threading.Thread(target=Accounts(tmp_path).add, args=(name, Role.VIEWER, PASSWORD))
        for name in "abcd"
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert list(Accounts(tmp_path).get_roles()) == list("abcd")


async def test_newer_or_corrupt_file_rejects_logins_and_is_preserved(accounts):
    login, valid_content = await accounts.verify("anna", PASSWORD), accounts.path.read_bytes()
    newer = json.dumps(json.loads(valid_content) | {"version": 2}).encode()
    for content, cause in (
        (newer, "newer"),
        (valid_content[:-5], "damaged"),
        (b"[" * 10**5, "damaged"),
    ):
        accounts.path.write_bytes(content)
        assert accounts.get_role(login) is None
        with pytest.raises(UserError, match=cause):
            accounts.add("ben", Role.VIEWER, PASSWORD)
        assert accounts.path.read_bytes() == content


def test_corrupt_file_raises_only_user_error(accounts):
    rng, valid_content, rejected_count = random.Random(1), accounts.path.read_bytes(), 0
    for _ in range(300):
        offset = rng.randrange(len(valid_content))
        accounts.path.write_bytes(
            valid_content[:offset] + rng.randbytes(1) + valid_content[offset + rng.randrange(9) :]
        )
        try:
            accounts.get_roles()
        except UserError:
            rejected_count += 1
    assert rejected_count > 100


async def test_password_hashing_runs_outside_event_loop(accounts, monkeypatch):
    threads = []
    monkeypatch.setattr(
        accounts_module, "_verify_password", lambda *_: threads.append(threading.get_ident())
    )
    await accounts.verify("anna", PASSWORD)
    assert threads and threading.get_ident() not in threads


async def test_throttle_limits_pending_logins(accounts, monkeypatch):
    monkeypatch.setattr(login_throttle, "MAX_DELAY_S", 0.001)
    attempts = []
    monkeypatch.setattr(
        accounts_module,
        "_verify_password",
        lambda _, password: attempts.append(password) or password == PASSWORD,
    )
    for _ in range(login_throttle.FREE_FAILURES):
        await accounts.verify("anna", "guess", "a")
    await asyncio.gather(*(accounts.verify("anna", "guess", "a") for _ in range(50)))
    assert len(attempts) == login_throttle.FREE_FAILURES + login_throttle.MAX_PENDING_LOGINS
    assert await accounts.verify("anna", PASSWORD, "a")


def test_throttle_delay_grows_until_same_account_succeeds(monkeypatch):
    throttle, delays = LoginThrottle(), []
    for _ in range(8):
        throttle.record_attempt("a", "anna", False)
        delays.append(throttle.get_delay_s("a"))
    assert delays == [0, 0, 0.25, 0.5, 1, 2, 2, 2] and throttle.get_delay_s("b") == 0
    throttle.record_attempt("a", "ben", True)
    assert throttle.get_delay_s("a") == 2
    throttle.record_attempt("a", "anna", True)
    assert throttle.get_delay_s("a") == 0
    for _ in range(8):
        throttle.record_attempt("a", "", False)
    monkeypatch.setattr(login_throttle, "FAILURE_EXPIRY_S", -1)
    assert throttle.get_delay_s("a") == 0
