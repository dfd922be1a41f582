"""Showing what was chosen, assumed or left out, in Python as on the command line."""

import logging
import sys


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # A program that sets up logging gets the notices there, and only once.
        if not logging.root.handlers and logging.getLogger("methylod").handlers == [self]:
            print(self.format(record), file=sys.stderr)


def show() -> None:
    """`logging.getLogger("methylod").setLevel("WARNING")` silences them again, before or after the import."""
    log = logging.getLogger("methylod")
    log.addHandler(_Printer())
    log.setLevel(log.level or logging.INFO)
