"""Whatever the manual or an error message tells people to type or open exists."""

import re

import pytest
import typer

from gaitway.cli.main import app
from tests.docs.pages import PAGES, blocks, prose
from tests.support import ROOT

CLI = typer.main.get_command(app)
CALL = re.compile(r"(?:^|(?<=[\s(])|(?<=bin/))(?<!from )(?<!import )(?<!-m )gaitway +([^|&;>#)\n]+)")
SOURCES = [path for folder in ("service", "models") for path in sorted((ROOT / folder).rglob("*.py"))]


def subcommands(command):
    return command.list_commands(None) if hasattr(command, "list_commands") else []


def options(command):
    return {"--help"} | {name for option in command.params for name in (*option.opts, *option.secondary_opts)}


def unknown_words(call):
    command, words = CLI, re.sub(r"\"[^\"]*\"|[\[\]]", " ", call).split()
    while words and subcommands(command) and re.fullmatch(r"[a-z][a-z-]*", words[0]):
        if words[0] not in subcommands(command):
            return words[:1]
        command = command.get_command(None, words.pop(0))
    return [word for word in words if word.startswith("--") and word.partition("=")[0] not in options(command)]


def faults(snippets):
    calls = [call for snippet in snippets for call in CALL.findall(snippet.replace("\\\n", " "))]
    return {call: words for call in calls if (words := unknown_words(call))}


def spans(text):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", text)]


def leaves(command, path=()):
    if not subcommands(command):
        yield path, command
    for name in subcommands(command):
        yield from leaves(command.get_command(None, name), (*path, name))


def test_the_check_finds_a_wrong_command_and_a_wrong_option():
    script = "x=$(gaitway study craete a)\n.venv/bin/gaitway search a.mp4 \\\n --top 3 --json | head --lines 2"
    assert list(faults([script]).values()) == [["craete"], ["--top"]]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_and_option_on_a_page_exists(page):
    assert not faults([*blocks(page, "sh", "bash", "console", ""), *spans(prose(page))])


def test_every_command_that_a_message_names_exists():
    named = [span for path in SOURCES for span in re.findall(r"`(gaitway [^`\n\"]+)`", path.read_text("utf-8"))]
    assert named
    assert not faults(named)


def test_the_command_line_page_is_whole_and_invents_no_option():
    text = prose(ROOT / "docs/cli.md")
    rows = [" ".join(spans(line)) for line in text.splitlines() if line.startswith("| `gaitway")]
    commands = dict(leaves(CLI))
    listed = [path for path in commands if any(f"gaitway {path[0]}" in row and path[-1] in row.split() for row in rows)]
    assert listed == list(commands)
    assert set(re.findall(r"--[a-z][a-z-]*", text)) <= set().union(*map(options, commands.values()))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_on_a_page_leads_somewhere(page):
    broken = []
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{file}#{anchor}")
    assert not broken


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
