"""The error that users can mend, and the wording that its messages share."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

_KEYWORDS = {"seed": "rng=", "ratio": "ratios=", "no-mask": "mask=False"}


class InputError(ValueError):
    """Bad input. The message says what was found, where, and what to try."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        # A note shows in a traceback, and not on the command line.
        options = dict.fromkeys(re.findall(r"(?<![\w/'-])--([a-z][a-z-]*)", message))
        keywords = {name: _KEYWORDS.get(name, f"{name.replace('-', '_')}=") for name in options}
        if unsaid := [f"--{name} is {word}" for name, word in keywords.items() if word not in message]:
            self.add_note(f"In Python, {', '.join(unsaid)}.")


def listed(names: Iterable[object], most: int = 8) -> str:
    """The first few names, and how many were left out."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def unknown(kind: str, name: object, valid: Iterable[object]) -> InputError:
    """The error for a name that is not among `valid`, with the nearest one."""
    by_lower = {str(each).lower(): str(each) for each in valid}
    nearest = get_close_matches(str(name).lower(), by_lower, n=1, cutoff=0.3)
    hint = f" Did you mean '{by_lower[nearest[0]]}'?" if nearest else ""
    return InputError(
        f"Unknown {kind} '{name}'.{hint} Valid names: {listed(by_lower.values(), 30) or 'none'}."
    )
