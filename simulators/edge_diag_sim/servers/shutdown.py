"""Shut a server down with no half-accepted connection, which would stay open and block it."""

import asyncio

EVENT_LOOP_ITERATIONS = 8  # asyncio takes up to four to open or close a connection


async def stop_accepting(listener: asyncio.Server) -> None:
    """Stop accepting, and return once `listener` has registered every accepted connection."""
    for socket in listener.sockets:
        asyncio.get_running_loop().remove_reader(socket.fileno())
    await run_pending_callbacks()


async def run_pending_callbacks() -> None:
    for _ in range(EVENT_LOOP_ITERATIONS):
        await asyncio.sleep(0)
