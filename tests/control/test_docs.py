"""The examples in the manual are valid."""

import tomllib

import pytest
from pydantic import TypeAdapter

from edge_diag.control.rules.fcl_parser import parse_fcl
from edge_diag.control.rules.inference import InferenceEngine
from edge_diag.settings.controllers import AnyController
from tests.support.markdown import DOCS, list_code_blocks


def test_documented_controller_tables_are_valid():
    kinds = {
        TypeAdapter(AnyController).validate_python(loop["controller"]).kind
        for block in list_code_blocks(DOCS / "explanation/control.md", "toml")
        + list_code_blocks(DOCS / "reference/rules.md", "toml")
        for unit in tomllib.loads(block)["units"].values()
        for loop in unit.get("loops", {}).values()
    }
    assert kinds == {"pid", "scheduled", "fuzzy"}


def test_documented_rule_file_evaluates():
    rule_base = parse_fcl(list_code_blocks(DOCS / "reference/rules.md", "")[0], "rules.md")
    assert InferenceEngine(rule_base)([10]) == pytest.approx([80 / 3])
