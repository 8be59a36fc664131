"""What `gaevo.` exports."""

from gaevo.api.result import Result

__all__ = ["Result"]
