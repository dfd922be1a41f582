"""The errors that callers of the bridge can catch."""

from methylod.r_runtime.session import RError, RMissingError

__all__ = ["RError", "RMissingError"]
