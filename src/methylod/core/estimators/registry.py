"""The deconvolution methods, behind one signature."""

import logging
import threading
from collections.abc import Callable
from functools import partial

import numpy as np

from methylod.core.estimators.cbs import cbs
from methylod.core.estimators.projection import project
from methylod.core.estimators.rpc import rpc
from methylod.core.estimators.solver import ROUNDING
from methylod.core.estimators.weighted import weighted
from methylod.core.jit import Floats
from methylod.errors import InputError
from methylod.options import Constraint, Method, check_choice

# (means, betas) -> fractions. Serial, each sample on its own, NaN for a sample that it cannot fit.
Estimator = Callable[[Floats, Floats], Floats]

_LARGEST_FRACTION = 5.0  # An unconstrained fit can pass 1; only percentages get this far.


def missing_alike(betas: Floats) -> list[list[int]]:
    """The samples' numbers, in groups that miss the same CpGs."""
    groups: dict[bytes, list[int]] = {}
    for i, absent in enumerate(np.isnan(betas)):
        groups.setdefault(absent.tobytes(), []).append(i)
    return list(groups.values())


class _UsersMethod:
    """A user's function as an Estimator. It gets copies with no missing values, one call at a time."""

    def __init__(self, function: Estimator) -> None:
        self._function, self._lock, self._warned = function, threading.Lock(), False
        self.__name__ = getattr(function, "__name__", "custom")

    def __call__(self, means: Floats, betas: Floats) -> Floats:
        fractions = project(means, betas)  # NaN where a sample's CpGs cannot tell the types apart.
        with self._lock:
            for rows in missing_alike(betas):
                if np.isnan(fractions[rows[0], 0]):
                    continue
                cpgs = ~np.isnan(betas[rows[0]])
                returned = self._function(means[cpgs], betas[np.ix_(rows, cpgs)])
                fractions[rows] = self._checked(returned, (len(rows), means.shape[1]))
        fractions[np.isnan(fractions).any(axis=1)] = np.nan
        return fractions

    def _checked(self, returned: object, shape: tuple[int, int]) -> Floats:
        said = f"The method {self.__name__} returned"
        wanted = "It must take means (CpGs x types) and betas (samples x CpGs), and return fractions"
        try:
            values = np.array(returned, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"{said} a {type(returned).__name__}. {wanted} as an array.") from error
        if values.shape != shape:
            found = f"shape {values.shape}" if values.ndim else repr(returned)
            raise InputError(f"{said} {found}. {wanted} as samples x types, here {shape}.")
        if len(wild := values[np.abs(values) > _LARGEST_FRACTION]):
            raise InputError(f"{said} {wild[0]:.3g}. {wanted} between 0 and 1, or NaN where it has none.")
        if (values < -1e-6).any() and not self._warned:
            self._warned = True
            logging.getLogger("methylod").warning("%s negative fractions, which are set to 0.", said)
        return np.where(values < ROUNDING, 0.0, values)


def estimator(method: Method | Estimator, constraint: Constraint) -> Estimator:
    """The function that a `method` option names."""
    check_choice("constraint", constraint, Constraint)
    if callable(method):
        return _UsersMethod(method)
    check_choice("method", method, Method)
    if method in ("cp", "weighted"):
        return partial(project if method == "cp" else weighted, constraint=constraint)
    return rpc if method == "rpc" else cbs
