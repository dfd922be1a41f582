"""Estimates, intervals and detection calls, scored against the truth. All arguments are flat arrays."""

import numpy as np

from methylod.core.jit import Floats


def share(part: float, whole: float) -> float:
    return part / whole if whole else np.nan


def point_scores(estimate: Floats, truth: Floats) -> dict[str, float]:
    """`r2` is the squared correlation, NaN if either side is constant."""
    error, n = estimate - truth, len(truth)
    varies = n > 1 and np.ptp(truth) > 0 and np.ptp(estimate) > 0
    r2 = np.corrcoef(estimate, truth)[0, 1] ** 2 if varies else np.nan
    return {"n": n, "rmse": np.sqrt(share((error**2).sum(), n)), "bias": share(error.sum(), n), "r2": r2}


def interval_scores(lower: Floats, upper: Floats, truth: Floats, alpha: float) -> dict[str, float]:
    """The interval score (Gneiting and Raftery 2007) is the width plus 2/alpha times the miss."""
    miss, n = np.maximum(lower - truth, truth - upper).clip(min=0), len(truth)
    covered, width = int((miss <= 1e-12).sum()), share((upper - lower).sum(), n)
    score = width + 2 / alpha * share(miss.sum(), n)
    return {"covered": covered, "coverage": share(covered, n), "width": width, "interval_score": score}


def detection_scores(detected: np.ndarray, truth: Floats, at_least: float) -> dict[str, float]:
    """False detections among true zeros, and power among true fractions of `at_least` or more."""
    absent, present = truth == 0, (truth > 0) & (truth >= at_least - 1e-12)
    false, true = int(detected[absent].sum()), int(detected[present].sum())
    return {
        "absent": int(absent.sum()),
        "false_detections": false,
        "false_detection_rate": share(false, absent.sum()),
        "present": int(present.sum()),
        "true_detections": true,
        "power": share(true, present.sum()),
    }
