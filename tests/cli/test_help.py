"""Every command's help, on a terminal of 80 columns."""

import re

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from methylod.cli import app

TOP = get_command(app).commands
COMMANDS = {name: each for name, each in TOP.items() if name != "reference"}
COMMANDS |= {f"reference {name}": each for name, each in TOP["reference"].commands.items()}


def help_of(command):
    done = CliRunner().invoke(app, [*command.split(), "--help"], prog_name="methylod", terminal_width=78)
    assert done.exit_code == 0
    return done.output


def options_under(heading, page):
    (section,) = [part for part in page.split("\n\n") if part.startswith(heading)]
    return set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", section, re.MULTILINE))


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_explained_once_within_80_columns(command):
    page = help_of(command)
    assert max(map(len, page.splitlines())) <= 80
    assert "None" not in page
    for parameter in COMMANDS[command].params:
        assert parameter.help
        if parameter.param_type_name == "option":
            assert len(re.findall(rf"^  (?:-\w, )?{parameter.opts[0]}[ ,]", page, re.MULTILINE)) == 1


@pytest.mark.parametrize("group", ["", "reference"])
def test_no_summary_is_cut_short(group):
    assert "..." not in help_of(group).partition("Commands:")[2]


def test_the_published_model_stands_apart():
    page = help_of("run")
    assert page.startswith("Usage: methylod run INPUT -o DIR [OPTIONS]")
    assert options_under("Required", page) == {"--output"}
    published = {"--precision", "--donor-precision", "--concentration", "--n", "--semiparametric"}
    assert options_under("For the published model", page) == published
    assert "--n" in options_under("Options", help_of("simulate"))
