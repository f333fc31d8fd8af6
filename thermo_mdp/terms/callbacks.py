"""Calling a user's function, so that whatever goes wrong names the term."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from thermo_mdp.arrays import as_floats
from thermo_mdp.errors import ModelError, NotConvexError
from thermo_solvers.kernels import Floats

TINY = 1e-300


@dataclass(frozen=True, eq=False)
class Callback:
    """``subject`` reads like "gradient of PolicyCost()"."""

    function: Callable[..., Any]
    subject: str

    @classmethod
    def of(cls, function: Any, role: str, term: object) -> "Callback":
        if not callable(function):
            raise ModelError(f"The {role} of {term!r} must be a function, not {function!r}.")
        return cls(function, f"{role} of {term!r}")

    def __call__(self, *arguments: Any) -> Any:
        try:
            with np.errstate(all="ignore"):
                return self.function(*arguments)
        except Exception as error:
            shapes = ", ".join(str(np.shape(each)) for each in arguments)
            raise ModelError(
                f"The {self.subject} failed on arguments of shape {shapes}. "
                f"{type(error).__name__}: {error}"
            ) from error

    def numbers(self, shape: tuple[int, ...], *arguments: Any) -> Floats:
        result = as_floats(self(*arguments), f"What the {self.subject} returns")
        if result.shape != shape:
            raise ModelError(
                f"The {self.subject} returned shape {result.shape} for an argument of shape "
                f"{arguments[0].shape}. It must return {shape}."
            )
        return result

    def limits(self, shape: tuple[int, ...], points: Callable[[], Floats], *rest: Any) -> Floats:
        """Where a zero gives NaN, as in 0 * ln(0), the limit from above stands for it."""
        result = self.numbers(shape, points(), *rest)
        if np.isnan(result.min(initial=0.0)):
            near = self.numbers(shape, np.maximum(points(), TINY), *rest)
            result = np.where(np.isnan(result), near, result)
        return result

    def fault(self, number: float, where: str) -> ModelError:
        return ModelError(f"The {self.subject} is {number} {where}. It must be a finite number.")

    def convex(self, sign: float, *arguments: Any) -> tuple[Any, list[Any]]:
        """``sign`` times the sum of a CVXPY expression, and any constraints that came with it."""
        import cvxpy as cp

        result = self(*arguments)
        expression, constraints = result if isinstance(result, tuple) else (result, [])
        if not isinstance(expression, cp.Expression):
            raise ModelError(f"The {self.subject} must return a CVXPY expression, not {result!r}.")
        if not (total := sign * cp.sum(expression)).is_convex():
            shape = "convex" if sign > 0 else "concave"
            raise NotConvexError(f"The {self.subject} is not {shape} by CVXPY's rules.")
        return total, list(constraints)
