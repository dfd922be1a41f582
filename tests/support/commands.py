"""The command line inside the test's own process, which saves its start-up."""

from typer.testing import CliRunner

from methylod.cli import app


def command(*arguments):
    """What a command prints. Bad input raises InputError."""
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout
