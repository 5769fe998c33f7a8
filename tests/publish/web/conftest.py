import pytest

from tests.support.web import ALLOW_ANONYMOUS, serve_console


@pytest.fixture
async def server(tmp_path):
    """A console that can be read without a login."""
    async with serve_console(tmp_path, ALLOW_ANONYMOUS) as harness:
        yield harness


@pytest.fixture
async def private_server(tmp_path):
    """A console with the default settings, which require a login."""
    async with serve_console(tmp_path) as harness:
        yield harness
