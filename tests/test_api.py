"""The public functions share one vocabulary, say what they take and return, and their examples run."""

import doctest
import importlib
import inspect
import pkgutil
import re
import tomllib
from pathlib import Path

import pytest

import methylod as ml

ROOT = Path(__file__).resolve().parents[1]
DEFAULTS = {
    "copy": False,
    "threads": None,
    "layer": None,
    "key_added": "proportions",
    "rng": 0,
    "beta": 0.2,
    "ax": None,
}
# Those that most users call have an example, and those that follow a published method cite it.
CITING = {"run", "tl.deconvolve", "tl.limits", "tl.compare", "tl.ewas", "tl.cell_type_ewas"}
CITING |= {"tl.simulate", "references.build", "references.optimize"}
MAIN = CITING | {"io.read", "io.convert", "references.load", "references.calibrate", "report.write"}
MAIN |= {"get.estimates", "tl.change", "tl.covariates", "tl.evaluate", "pl.composition", "pl.forest"}


def public_functions():
    yield "run", ml.run
    for space in ("tl", "pl", "get", "io", "references", "r", "report", "datasets"):
        module = getattr(ml, space)
        yield from ((f"{space}.{name}", getattr(module, name)) for name in module.__all__)


FUNCTIONS = {name: each for name, each in public_functions() if inspect.isfunction(each)}
METHODS = {
    f"Reference.{name}": each
    for name, each in inspect.getmembers(ml.Reference)
    if not name.startswith("_") and callable(each)
}
CALLABLES = FUNCTIONS | METHODS


def sections(function):
    """The sections of a numpydoc docstring, by title."""
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(function) + "\n", flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_signatures(name):
    parameters = inspect.signature(FUNCTIONS[name]).parameters
    assert sum(each.kind != each.KEYWORD_ONLY for each in parameters.values()) <= 2
    assert not {"inplace", "seed", "random_state", "n_jobs"} & set(parameters)
    for word in DEFAULTS.keys() & parameters.keys():
        assert parameters[word].default == DEFAULTS[word]
    assert f"`ml.{name}`" in (ROOT / "docs/python.md").read_text()


@pytest.mark.parametrize("name", CALLABLES)
def test_every_parameter_is_described(name):
    entries = re.findall(r"^(\S.*)\n {4}\S", sections(CALLABLES[name]).get("Parameters", ""), re.MULTILINE)
    described = [each.lstrip("*") for entry in entries for each in entry.split(", ")]
    assert sorted(described) == sorted(inspect.signature(CALLABLES[name]).parameters.keys() - {"self"})


@pytest.mark.parametrize("name", CALLABLES)
def test_what_is_returned_is_described(name):
    """A type on one line, and its meaning below."""
    assert re.match(r"None\n|\S.*[^.]\n {4}\S", sections(CALLABLES[name]).get("Returns", ""))


@pytest.mark.parametrize("name", sorted(MAIN))
def test_main_functions_have_examples_and_references(name):
    found = sections(FUNCTIONS[name])
    assert f"ml.{name}(" in found["Examples"]
    assert name not in CITING or re.search(r"\b(19|20)\d\d\b", found["References"])


def test_doctests():
    names = [
        found.name
        for found in pkgutil.walk_packages(ml.__path__, "methylod.")
        if found.name != "methylod.__main__"
    ]
    outcomes = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(outcome.failed for outcome in outcomes) == 0
    assert sum(outcome.attempted for outcome in outcomes) >= 5


def test_every_package_ships():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {
        ".".join(path.parent.relative_to(ROOT / "src").parts) for path in (ROOT / "src").rglob("__init__.py")
    }
    assert found == set(listed) - {"methylod.data", "methylod.r_bridge"}
