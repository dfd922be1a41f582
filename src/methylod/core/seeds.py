"""Random numbers that a stored seed can repeat."""

import numpy as np

from methylod.errors import InputError

Rng = int | np.random.Generator | None

MOST_DRAWS = 1_000_000


def seed_of(rng: Rng) -> int:
    """A seed that can be stored with the result."""
    if isinstance(rng, int | np.integer):
        if not 0 <= rng < 2**63:
            raise InputError(f"The seed must be between 0 and 2^63 - 1, not {rng}.")
        return int(rng)
    return int(np.random.default_rng(rng).integers(2**63))
