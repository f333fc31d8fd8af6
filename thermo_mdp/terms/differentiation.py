"""The value and gradient of a CVXPY expression, in one pass each way.

CVXPY's own ``grad`` multiplies whole Jacobians, and rebuilds those of affine atoms at each call.
"""

from typing import Any

import numpy as np

from thermo_solvers.information.program import NoGradientError
from thermo_solvers.kernels import Floats


def has_gradient(expression: Any) -> bool:
    """Whether each atom is smooth, but perhaps at a single point."""
    import cvxpy as cp

    if expression.is_affine():
        return True
    is_round = isinstance(expression, cp.Pnorm) and 1 < expression.p < np.inf
    is_smooth = (
        is_round or isinstance(expression, type(cp.huber(0.0))) or expression.is_atom_smooth()
    )
    return is_smooth and all(map(has_gradient, expression.args))


class Tape:
    """A scalar expression of one variable."""

    def __init__(self, expression: Any, variable: Any) -> None:
        self._variable, self._steps = variable, list[Any]()  # each after its arguments
        self._constants: dict[int, Any] = {}
        self._jacobians: dict[int, list[Any]] = {}
        self._root = expression
        self._record(expression, {id(variable)})

    def value(self, point: Floats) -> float:
        return float(np.sum(self._forward(point)[id(self._root)]))

    def covers(self, point: Floats) -> bool:
        """Outside its domain an atom may still give a number, as 1 / x does."""
        self._variable.value = point
        with np.errstate(all="ignore"):
            return all(each.value(1e-9) for each in self._root.domain)

    @property
    def beyond(self) -> float:
        """The value outside the domain."""
        return np.inf if self._root.is_convex() else -np.inf

    def tangent(self, point: Floats) -> tuple[float, Floats]:
        """The value and the gradient."""
        from cvxpy.atoms.affine.affine_atom import AffAtom

        values, pulls = self._forward(point), {id(self._root): np.ones(1)}
        if not np.isfinite(value := float(np.sum(values[id(self._root)]))):
            raise NoGradientError
        for atom in reversed(self._steps):
            if (jacobians := self._jacobians.get(id(atom))) is None:
                with np.errstate(all="ignore"):
                    jacobians = atom._grad([values[id(each)] for each in atom.args])
                if isinstance(atom, AffAtom):
                    self._jacobians[id(atom)] = jacobians
            pull = pulls.pop(id(atom))
            for argument, jacobian in zip(atom.args, jacobians, strict=False):
                if id(argument) in self._constants:
                    continue
                if jacobian is None:
                    raise NoGradientError
                part = np.ravel(jacobian * pull if np.ndim(jacobian) == 0 else jacobian @ pull)
                pulls[id(argument)] = pulls[id(argument)] + part if id(argument) in pulls else part
        gradient = pulls.get(id(self._variable), np.zeros(point.size))
        if not np.isfinite(gradient.sum()):
            raise NoGradientError
        return value, gradient.reshape(point.shape, order="F")

    def _record(self, node: Any, seen: set[int]) -> None:
        if id(node) in seen:
            return
        seen.add(id(node))
        if node.is_constant():
            self._constants[id(node)] = node.value
            return
        for argument in node.args:
            self._record(argument, seen)
        self._steps.append(node)

    def _forward(self, point: Floats) -> dict[int, Any]:
        values = self._constants | {id(self._variable): point}
        with np.errstate(all="ignore"):
            for atom in self._steps:
                values[id(atom)] = atom.numeric([values[id(each)] for each in atom.args])
        return values
