"""Controls that should not be believed, and how well the others predict each other."""

import numpy as np

from methylod.core.controls.correction import Controls, Corrected, Correction, Default
from methylod.core.controls.prediction import diagonal
from methylod.core.jit import Floats

_OUTLYING = 5.0  # Standard deviations of the other controls' prediction.
_ROUNDS = 4
_MOST_LEFT_OUT_SINGLY, _FOLDS = 24, 5
_FEWEST_TO_CORRELATE, _VARIED = 5, 1.5  # The latter in standard deviations of the default model.
_UNRELATED, _RELATED = 0.4, 0.7


def _default_spread(controls: Controls) -> Floats:
    sums = controls.truth.sums
    return np.sqrt(diagonal(sums @ controls.cases.error.covariance @ sums.T))


def _core(controls: Controls, default: Default) -> np.ndarray:
    """The two thirds of the controls that agree best. Dropping a few at a time keeps outliers from hiding."""
    n = len(controls.truth.values)
    kept = np.arange(n)
    for dropped in np.array_split(np.arange(n // 3), _ROUNDS):
        if len(dropped):
            surprise = controls.take(kept).predictor(default).surprise.max(axis=1)
            kept = np.sort(kept[np.argsort(surprise, kind="stable")[: -len(dropped)]])
    return np.isin(np.arange(n), kept)


def outliers(controls: Controls, default: Default) -> np.ndarray:
    """Which controls the others cannot predict. An error that the default model expects is never outlying."""
    trusted = _core(controls, default)
    while not trusted.all():
        suspects = controls.take(~trusted)
        predictor = controls.take(trusted).predictor(default)
        predicted = predictor.stated_truths(suspects.fits, suspects.cases.error.covariance)
        allowed = np.maximum(_OUTLYING * np.sqrt(diagonal(predicted.covariance)), _default_spread(suspects))
        if (cleared := ~(np.abs(predicted.values - suspects.truth.values) > allowed).any(axis=1)).any():
            trusted[np.flatnonzero(~trusted)[cleared]] = True
        else:
            break
    return ~trusted


def unrelated(controls: Controls) -> dict[int, float]:
    """The measures whose truths and estimates both vary but not together, and their correlations.

    Rows that are shuffled or columns that are swapped look so, and a regression would learn them. Among few
    controls one low correlation can be chance, so it counts only if most of the others are low too.
    """
    estimates, spread = controls.cases.fractions @ controls.truth.sums.T, _default_spread(controls)
    correlations, beyond_chance = {}, False
    for measure, values in enumerate(controls.truth.values.T):
        n = (known := ~np.isnan(values)).sum()
        pair = np.stack([values[known], estimates[known, measure]])
        if n >= _FEWEST_TO_CORRELATE and pair.std(axis=1).min() > _VARIED * np.median(spread[:, measure]):
            correlations[measure] = r = float(np.corrcoef(pair)[0, 1])
            beyond_chance |= r < min(_UNRELATED, np.tanh(np.arctanh(_RELATED) - 2.5 / np.sqrt(n - 3)))
    low = {measure: r for measure, r in correlations.items() if r < _UNRELATED}
    return low if beyond_chance or len(low) > max(1, len(correlations) / 2) else {}


def held_out(controls: Controls, default: Default, trusted: np.ndarray) -> Corrected:
    """Each trusted control, corrected by a calibration that was made without it. The others get NaN."""
    rows, out = np.flatnonzero(trusted), Corrected.unknown(*controls.cases.fractions.shape)
    folds = np.arange(len(rows)) % (len(rows) if len(rows) <= _MOST_LEFT_OUT_SINGLY else _FOLDS)
    for fold in range(folds.max() + 1):
        own = rows[folds == fold]
        out.fill(own, Correction(controls.take(rows[folds != fold]), default)(controls.cases.take(own)))
    return out
