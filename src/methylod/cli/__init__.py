"""The command line: arguments and presentation. Commands import their work only when they run."""

import gc
import os
import signal
import sys
from importlib import import_module

from methylod.cli.app import app
from methylod.errors import InputError

# In the order of the help page.
for _commands in ("run", "compare", "ewas", "planning", "convert", "reference", "bridge"):
    import_module(f"{__name__}.{_commands}")


def main() -> None:
    """Run a command. Bad input exits 2 with one message."""
    # Imports make a million lasting objects, and looking for cycles among them is a fifth of start-up.
    gc.set_threshold(200_000)
    # The work is threaded already, so BLAS need not start threads of its own.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Exit in the usual way, so that scratch files are removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="methylod")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or the flush at exit fails too.
        sys.exit(1)
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()
