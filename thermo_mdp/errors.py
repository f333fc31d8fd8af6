"""Errors and warnings."""

from typing import Any


class ThermoMDPError(Exception):
    """The base of every error that this library raises on purpose."""


class ModelError(ThermoMDPError, ValueError):
    """A model, term, policy or option is not valid."""


class ImpossibleDataError(ModelError):
    """A belief was told of an outcome that it rules out."""


class AgentError(ThermoMDPError):
    """An agent failed in a comparison. ``report`` holds the runs that had finished, if any."""

    report: Any = None

    @staticmethod
    def of(context: str, cause: Exception) -> "AgentError":
        """A refusal on size keeps its class."""
        kind = AgentTooLargeError if isinstance(cause, TooLargeError) else AgentError
        return kind(f"{context} {type(cause).__name__}: {cause}")


class NotConvexError(ThermoMDPError):
    """A program is not convex, and no route handles it."""


class InfeasibleError(ThermoMDPError):
    """No policy meets the constraints.

    ``reachable`` is the (least, greatest) value that the named constraint's left side can take.
    """

    def __init__(self, message: str, reachable: tuple[float, float] | None = None) -> None:
        super().__init__(message)
        self.reachable = reachable


class UnboundedError(ThermoMDPError):
    """The objective can be improved without limit."""


class TooLargeError(ThermoMDPError):
    """A request is past a size limit. Nothing of that size has been allocated."""


class AgentTooLargeError(AgentError, TooLargeError):
    """An agent in a comparison is past a size limit."""


class SolverError(ThermoMDPError):
    """A CVXPY solver gave no answer to check."""


class UndefinedError(ThermoMDPError):
    """A result or policy has no such field."""


class NotIdentifiableWarning(UserWarning):
    """The data do not pin a parameter down."""


class InaccurateWarning(UserWarning):
    """A solve stopped before its gap or violation was within tolerance."""
