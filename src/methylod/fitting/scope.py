"""How far the default error model has been checked. docs/validation.md has the evidence."""

from collections.abc import Sequence

from methylod.datamodel.cell_types import usual_abundance

MOST_BLOOD_TYPES = 9


def extrapolation(cell_types: Sequence[str]) -> str:
    """A sentence that says how these types lie beyond what was checked; empty if they do not."""
    if usual_abundance(cell_types) is None:
        checked = "blood and on sorted neurons and glia, and are extrapolated to this tissue's library"
    elif len(cell_types) > MOST_BLOOD_TYPES:
        checked = (
            f"blood libraries of up to {MOST_BLOOD_TYPES} cell types, and are extrapolated to the "
            f"{len(cell_types)} of this one"
        )
    elif "nRBC" in cell_types:
        checked = "adult blood, and are extrapolated to cord blood"
    else:
        return ""
    return f"The intervals and limits were validated on {checked}."
