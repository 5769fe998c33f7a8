"""Error messages for a server that cannot bind its address."""

import errno


def format_bind_error(error: OSError, table: str) -> str:
    """Return the cause of `error` and its fix. `table` holds the server's `host` and `port`."""
    if error.errno == errno.EADDRINUSE:
        return f"the port is in use. Stop the program that uses it, or change {table}.port."
    if error.errno == errno.EACCES:
        return f"the port needs privileges. Set {table}.port to 1024 or above."
    return f"the host is not an address of this machine. Change {table}.host."
