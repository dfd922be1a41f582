"""Where the checkout and the real data are."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared" / "data"
FAULTS = ROOT.parent / "shared" / "faults"
