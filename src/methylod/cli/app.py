"""The command groups. Each command's module adds itself to one."""

from collections import Counter
from functools import partialmethod
from typing import Annotated, Any

import typer

from methylod import __version__
from methylod.cli.help_pages import GroupedHelp
from methylod.errors import InputError


class _Command(GroupedHelp):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """The parser would keep the last of two sheets or references, and drop the first without a word."""
        for option, times in Counter(self.make_parser(ctx).parse_args(list(args))[2]).items():
            if times > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise InputError(
                    f"{option.opts[0]} is given {times} times, and takes one value. Give it once."
                )
        return super().parse_args(ctx, args)


class _Commands(typer.Typer):
    command = partialmethod(typer.Typer.command, cls=_Command)  # type: ignore[assignment]


app = _Commands(
    help="Cell-type proportions from DNA methylation, each with a detection limit and an interval.",
    epilog="Try `methylod run example -o results`. For a command's options, add --help.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
reference_app = _Commands(help="List, build, calibrate and inspect references.", no_args_is_help=True)
app.add_typer(reference_app, name="reference")


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"methylod {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass
