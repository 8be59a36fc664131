"""What `gaevo.` exports."""

from gaevo.api.running import Result

__all__ = ["Result"]
