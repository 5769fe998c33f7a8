"""Validates every command, TOML block and link in the README and the manual."""

import re
import shlex
import tomllib
from itertools import takewhile
from urllib.parse import unquote

import click
import pytest
from pydantic import ValidationError

from edge_diag.cli.main import main
from edge_diag.diagnosis.hmm.toml_format import parse_hmm
from edge_diag.learning.classes.class_map import ClassMap
from edge_diag.settings.config import Config
from tests.support.markdown import (
    DOCS,
    PAGES,
    ROOT,
    get_page_name,
    list_code_blocks,
    list_fenced_blocks,
    read_prose,
)

parametrize_pages = pytest.mark.parametrize("page", PAGES, ids=get_page_name)
# At the start of a line, after a prompt, sudo or a container's name, or by its path in a venv.
COMMAND = re.compile(
    r"(?:^ *(?:\$ )?(?:sudo (?:-u \S+ )?|docker exec -it \S+ )?|bin/|&& )edge-diag (.+)", re.M
)
COMMAND_TERMINATORS = ("&", "&&", "|", ">", "…", "...")


def list_commands(page):
    """Yield (arguments, is_complete). A command within a sentence may omit arguments."""
    prose = read_prose(page)
    scripts = [
        text for language, text in list_fenced_blocks(page) if language in ("sh", "console", "")
    ]
    scripts += re.findall(r"(?m)^ {4,}edge-diag .*", prose)
    yield from ((line, True) for script in scripts for line in COMMAND.findall(script))
    for code_span in re.findall(r"`([^`]+)`", prose):
        yield from ((line, False) for line in COMMAND.findall(" ".join(code_span.split())))


def check_command(line, is_complete):
    """Raise `click.UsageError` if `line` does not parse. No file is opened and nothing runs."""
    tokens = shlex.split(line, comments=True)
    arguments = list(takewhile(lambda token: token not in COMMAND_TERMINATORS, tokens))
    command = main
    while isinstance(command, click.Group) and arguments and not arguments[0].startswith("-"):
        name = arguments.pop(0)
        if not (command := command.get_command(click.Context(command), name)):
            raise click.UsageError(f"unknown command: {name}")
    context = click.Context(command, help_option_names=["-h", "--help"])
    if not is_complete:
        used_options = set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", " ".join(arguments)))
        for parameter in command.get_params(context):
            used_options -= {*parameter.opts, *parameter.secondary_opts}
        if used_options:
            raise click.UsageError(f"unknown options: {used_options}")
        return
    values, extra_arguments, _ = command.make_parser(context).parse_args(arguments)
    if extra_arguments:
        raise click.UsageError(f"too many arguments: {extra_arguments}")
    for parameter in command.params:
        value = values.get(parameter.name)
        if not (value and isinstance(value, str | list | tuple)):
            if parameter.required and values.get("help") is not True:
                raise click.MissingParameter(param=parameter)
        elif isinstance(parameter.type, click.Choice | click.IntRange | click.FloatRange):
            parameter.type_cast_value(context, value)


def list_config_errors(table):
    """Return the validation errors of the partial config `table`, ignoring missing keys."""
    try:
        Config.model_validate(table)
    except ValidationError as error:
        return [(item["loc"], item["msg"]) for item in error.errors() if item["type"] != "missing"]
    return []


def list_anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", read_prose(page))
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


def list_links(page):
    """Yield (link, target path, anchor) for each relative link."""
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]+`", "", read_prose(page))):
        if not re.match(r"\w+:", link):
            path, _, anchor = unquote(link).partition("#")
            yield link, (page.parent / path).resolve() if path else page, anchor


def list_broken_links(page):
    return [
        link
        for link, target, anchor in list_links(page)
        if not target.exists() or (anchor and anchor not in list_anchors(target))
    ]


@parametrize_pages
def test_page_commands_parse(page):
    for line, is_complete in list_commands(page):
        try:
            check_command(line, is_complete)
        except click.UsageError as error:
            pytest.fail(f"edge-diag {line}: {error.format_message()}")


def test_manual_shows_every_command():
    documented_names = {line.split()[0] for page in PAGES for line, _ in list_commands(page)}
    assert set(main.list_commands(click.Context(main))) <= documented_names


@parametrize_pages
def test_page_toml_blocks_match_schema(page):
    hmm_text = ""
    for block in list_code_blocks(page, "toml"):
        table = tomllib.loads(block)
        if table.keys() & {"transition", "live"}:  # [live] continues the previous block
            hmm_text = block if "transition" in table else hmm_text + block
            parse_hmm(hmm_text)
        elif "classes" in table:
            ClassMap.model_validate(table)
        else:
            assert list_config_errors(table) == [], block


@parametrize_pages
def test_page_links_resolve(page):
    assert list_broken_links(page) == []


def test_readme_links_to_every_page():
    linked_pages = {target for _, target, _ in list_links(ROOT / "README.md")}
    assert {page.resolve() for page in DOCS.glob("**/*.md")} - linked_pages == set()


def test_source_and_configs_name_existing_pages():
    paths = [ROOT / "Makefile", *ROOT.glob("edge_diag/**/*.py"), *ROOT.glob("simulators/**/*.py")]
    paths += [*ROOT.glob("config/*.toml"), *ROOT.glob("deploy/*.*")]
    page_names = {
        name for path in paths for name in re.findall(r"docs/[\w/-]+\.md", path.read_text("utf-8"))
    }
    assert page_names
    assert [name for name in page_names if not (ROOT / name).exists()] == []


@pytest.mark.parametrize(
    ("line", "is_complete"),
    [
        ("trian", False),
        ("model activat", False),
        ("probe --problem-list", False),
        ("train a.csv", True),
        ("train a.csv -o m.json --lable state", True),
        ("check a.toml b.toml", True),
        ("user add a.toml anna --role boss", True),
    ],
)
def test_check_command_rejects_invalid_command(line, is_complete):
    with pytest.raises(click.UsageError):
        check_command(line, is_complete)


def test_list_config_errors_reports_unknown_key():
    assert list_config_errors(tomllib.loads("[units.a.loops.b.controller]\ngian = 2"))


def test_list_broken_links_reports_missing_anchor_and_file(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A b\n[1](#a-b) [2](#c) [3](no.md) [4](https://a.example) [5](page.md)")
    assert list_broken_links(page) == ["#c", "no.md"]
