"""Skipping without R, and running R code of the tests' own."""

import pytest

import methylod as ml
from methylod.r_runtime.session import require


def needs(*packages):
    """Skip, with the reason, unless R and these packages are there."""
    try:
        for package in ("base", *packages):
            require(package)
    except ml.r.RMissingError as absent:
        pytest.skip(str(absent))


def r(code, *arguments):
    """Evaluate R code; with arguments, call the function that it defines."""
    from rpy2 import robjects

    value = robjects.r(code)
    return value(*arguments) if arguments else value
