from tests.support.config_reference import (
    PAGE,
    SCHEMA,
    get_description,
    list_scalar_keys,
    list_tables,
    render_page,
)


def test_config_reference_is_up_to_date():
    assert PAGE.read_text("utf-8") == render_page(), "run: python -m tests.support.config_reference"


def test_config_reference_describes_every_table_and_key():
    assert {table["title"] for _, table in list_tables()} == set(SCHEMA["$defs"])
    assert not list_scalar_keys(SCHEMA), "the page cannot list a key outside any table"
    for path, table in list_tables():
        assert table.get("description"), path
        for key, field in list_scalar_keys(table):
            assert get_description(field, table), f"{path}.{key} needs an attribute docstring"
