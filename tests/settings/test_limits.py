import tracemalloc

import pytest

from edge_diag.errors import UserError
from edge_diag.service.config_loader import load_validated_config
from edge_diag.settings import toml_limits
from edge_diag.settings.loader import MAX_PROBLEMS, read_toml

PLC = '[plcs.main]\nprotocol = "s7"\nhost = "127.0.0.1"\n'
MANY_DOTS = "a." * 20_000 + "a"
MAX_MEMORY_BYTES = 50_000_000


def format_template(name="cell", address="DB{n}.DBW0", extra=""):
    return f'[units.{name}]\ncount = 10000\nsignals.x.address = "{address}"\n{extra}\n'


OVERSIZED_CONFIGS = {
    "key": (f"{MANY_DOTS} = 1", "line 4: the dotted key has 20,001 parts"),
    "header": (f"[{MANY_DOTS}]", "20,001 parts"),
    "inline_key": (f"x = {{ {MANY_DOTS} = 1 }}", "20,001 parts"),
    "quoted_key": ("\"a\" . 'b' ." * 5000 + "c = 1", "10,001 parts"),
    "templates": ("".join(format_template(f"t{i}_") for i in range(1500)), "15,000,000 signals"),
    "alarms": (
        format_template(extra="".join(f'alarms.a{i}.when = "x > 1"\n' for i in range(30))),
        "300,000 alarms",
    ),
    "address": (format_template(address="{n}" + " " * 100_000), "at most 512"),
    "name": (format_template(name="a" * 100_000), "up to 64 letters"),
    "number": (format_template(extra=f"first = 1{'0' * 4000}"), "units.cell.first"),
    "unknown_keys": ("".join(f"k{i} = 1\n" for i in range(5000)), f"at least {MAX_PROBLEMS} mis"),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", OVERSIZED_CONFIGS)
def test_oversized_config_is_rejected_before_expansion(tmp_path, kind):
    text, expected_message = OVERSIZED_CONFIGS[kind]
    (tmp_path / "plant.toml").write_text(PLC + text)
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match=expected_message):
            load_validated_config(tmp_path / "plant.toml")
        assert tracemalloc.get_traced_memory()[1] < MAX_MEMORY_BYTES
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("line", ["[t{}]", "k{}.a = 1", "k{} = {{}}", "[[list]]\na.b = {}"])
def test_table_count_is_limited(tmp_path, monkeypatch, line):
    monkeypatch.setattr(toml_limits, "MAX_TABLES", 10)
    (tmp_path / "plant.toml").write_text("\n".join(map(line.format, range(11))))
    with pytest.raises(UserError, match="more than 10 tables"):
        read_toml(tmp_path / "plant.toml")


@pytest.mark.parametrize(
    "text", [f"x = {list(range(11))}", "".join(f"k{i} = 1\n" for i in range(11))]
)
def test_value_count_is_limited(tmp_path, monkeypatch, text):
    monkeypatch.setattr(toml_limits, "MAX_VALUES", 10)
    (tmp_path / "plant.toml").write_text(text)
    with pytest.raises(UserError, match="or 10 values"):
        read_toml(tmp_path / "plant.toml")


@pytest.mark.parametrize(
    "line", ['x = "\\"{}"', "x = '{}'", 'x = """\n{} = 1"""', "x = '''\n[{}]'''", "x = 1 # {}"]
)
def test_dots_in_strings_and_comments_are_not_limited(tmp_path, line):
    (tmp_path / "plant.toml").write_text(line.format(MANY_DOTS))
    assert list(read_toml(tmp_path / "plant.toml")) == ["x"]
