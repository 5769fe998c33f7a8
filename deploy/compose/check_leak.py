"""Open a leak valve at the soft PLC, and exit with 0 only if the service reports that leak.

The script uses only the service's OPC UA server and the PLC's S7 server.
"""

import argparse
import asyncio
import logging
import sys
import time
from contextlib import suppress

import snap7
from asyncua import Client, ua
from snap7.error import S7Error
from snap7.type import Area, WordLen

STATE_NODE_ID = "ns=2;s=tanks.Diagnosis.State"
VALVE_BYTE = 124  # the output byte whose bit 0 opens the leak of tank 1
MIN_STABLE_S = 3.0  # a state must last this long to count as a diagnosis


async def wait_for_state(url: str, expected: str, timeout_s: float) -> None:
    last_state = "no response"
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout_s):
            while True:
                with suppress(OSError, ua.UaError):
                    async with Client(url) as client:
                        since_s = time.monotonic()
                        while time.monotonic() - since_s < MIN_STABLE_S:
                            last_state = await read_state(client)
                            if last_state != expected:
                                since_s = time.monotonic()
                            await asyncio.sleep(0.1)
                    print(f"OPC UA reports {expected}.", flush=True)
                    return
                await asyncio.sleep(0.5)
    sys.exit(f"FAILED: waited {timeout_s:g} s for {expected} at {url}; last state: {last_state}")


async def read_state(client: Client) -> str:
    data_value = await client.get_node(STATE_NODE_ID).read_data_value(raise_on_bad_status=False)
    # A late scan on a busy PC makes the state Uncertain, which is not a change of state.
    return data_value.StatusCode.name if data_value.StatusCode.is_bad() else data_value.Value.Value


def set_leak(plc: str, is_open: bool) -> None:
    host, _, port = plc.rpartition(":")
    try:
        with snap7.Client() as client:
            client.connect(host, 0, 2, int(port))
            client.write_area(Area.PA, 0, VALVE_BYTE, bytearray([is_open]), WordLen.Byte)
    except (S7Error, OSError) as error:
        sys.exit(f"FAILED: cannot switch the valve at {plc}: {error}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plc", help="HOST:PORT of the soft PLC")
    parser.add_argument("url", help="the service's OPC UA endpoint")
    parser.add_argument("--timeout-s", type=float, default=90.0, help="for each of the two states")
    arguments = parser.parse_args()
    logging.disable()

    asyncio.run(wait_for_state(arguments.url, "normal", arguments.timeout_s))
    set_leak(arguments.plc, True)
    try:
        print("Opened the leak valve of tank 1.", flush=True)
        asyncio.run(wait_for_state(arguments.url, "leak_tank1", arguments.timeout_s))
    finally:
        set_leak(arguments.plc, False)


if __name__ == "__main__":
    main()
