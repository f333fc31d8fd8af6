"""Errors and warnings."""


class ThermoMDPError(Exception):
    """The base of every error that this library raises on purpose."""


class ModelError(ThermoMDPError, ValueError):
    """A model, term, policy or option is not valid."""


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


class SolverError(ThermoMDPError):
    """A CVXPY solver gave no answer to check."""


class UndefinedError(ThermoMDPError):
    """A result or policy has no such field."""


class InaccurateWarning(UserWarning):
    """A solve stopped before its gap or violation was within tolerance."""
