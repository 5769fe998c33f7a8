import re
from pathlib import Path

import pytest

from edge_diag_sim.plc.addresses import get_unit_addresses
from tests.support.ports import allocate_port

PAGE = (Path(__file__).parents[2] / "docs/reference/simulator.md").read_text()


def test_python_examples_run(capsys):
    for example in re.findall(r"```python\n(.*?)```", PAGE, re.S):
        exec(example.replace("1102", str(allocate_port())), {})
    assert capsys.readouterr().out.startswith("IAE")


@pytest.mark.parametrize("protocol", ["s7", "modbus", "opcua"])
@pytest.mark.parametrize("exchange", [False, True])
def test_address_tables_match_soft_plc(protocol, exchange):
    address_map = get_unit_addresses(protocol, exchange=exchange)
    for name, address in (address_map.signals | address_map.heartbeat | address_map.panel).items():
        cell = re.escape(address.removeprefix("ns=2;s="))
        assert re.search(rf"^\| `{name}`.* `{cell}` \|", PAGE, re.M), address
