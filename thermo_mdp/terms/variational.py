"""Terms for what the actions tell about the state."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from thermo_mdp.arrays import as_floats, as_number
from thermo_mdp.errors import ModelError
from thermo_mdp.models import Model, Usage
from thermo_mdp.models.energies import read_beta
from thermo_mdp.models.history import Memory, Unrolled, read_memory, remembered
from thermo_mdp.terms.algebra import Minimize, Objective
from thermo_mdp.terms.linear import Cost
from thermo_mdp.terms.term import Term
from thermo_solvers.information.program import Charge, FinalInformation, Variational, log_shares
from thermo_solvers.kernels import Floats, inner

# What an infinite cost is cut to: about -ln of the least float.
DEAREST = 710.0


class _Charged(Term):
    def evaluate(self, usage: Usage) -> float:
        self.check(usage.model)
        unrolled, policy, occupancy = usage.remembering(remembered(self.memory, usage.model))
        charge = self.charge(unrolled, usage.memory)
        assert charge is not None
        value = inner(occupancy, charge.tangent(policy, occupancy)[0])
        return max(value, 0.0) if self.measures else value


class VariationalTerm(_Charged):
    """The least, over references, of the expected sum of cost(reference) + log_weight * ln(policy).

    A subclass defines `reference` and `cost`, and gets the forward-backward solver.

    Attributes
    ----------
    memory : how many of the last actions the cost may depend on, or "full"
    shared : which of "stage" and "state" the cost does not depend on
    log_weight : 1 for a divergence from the reference; never negative

    Examples
    --------
    The information in the actions, against one habit for all stages:

    >>> class Habit(VariationalTerm):
    ...     shared = "stage", "state"
    ...     def reference(self, occupancy):
    ...         return occupancy / occupancy.sum()
    ...     def cost(self, reference):
    ...         return -np.log(reference / reference.sum())
    """

    shared: tuple[Literal["stage", "state"], ...] = ()
    log_weight: float = 1.0
    is_claimed = True

    @property
    def claim(self) -> str | None:
        claim = f"The reference of {self!r} minimises its cost. That was spot-checked."
        return claim if self.is_claimed else None

    def reference(self, occupancy: Floats) -> Floats:
        """The array, of any fixed shape, with the least ``(occupancy * cost(reference)).sum()``.

        ``occupancy`` is positive, with shape (stages, A^memory, S, A). The ``shared`` axes are
        summed to length 1, and so is the first if there is no horizon.
        """
        raise ModelError(f"{self!r} must define reference(occupancy).")

    def cost(self, reference: Floats) -> Floats:
        """An array that broadcasts to the occupancy's shape.

        The solver also tries references beyond those that it was given. Make any array stand for a
        valid one, by normalising it, or return NaN.
        """
        raise ModelError(f"{self!r} must define cost(reference).")

    def charge(self, unrolled: Unrolled, seen: int) -> Charge:
        memory = remembered(read_memory(self.memory), unrolled.model)
        shared = (self.shared,) if isinstance(self.shared, str) else tuple(self.shared)
        if not set(shared) <= {"stage", "state"} or as_number(self.log_weight, "log_weight") < 0:
            raise ModelError(
                f'{self!r} may share only "stage" and "state", and needs log_weight >= 0.'
            )
        pooling = unrolled.pooling(memory, shared)

        def reference(occupancy: Floats) -> Floats:
            result = as_floats(self.reference(occupancy + 1e-300), f"The reference of {self!r}")
            if not np.isfinite(result).all():
                raise ModelError(f"The reference of {self!r} is not finite.")
            return result

        def cost(reference: Floats) -> Floats:
            with np.errstate(all="ignore"):
                result = as_floats(self.cost(reference), f"The cost of {self!r}")
            try:
                return np.broadcast_to(np.where(result == np.inf, DEAREST, result), pooling.shape)
            except ValueError:
                raise ModelError(
                    f"The cost of {self!r} has shape {result.shape}, which does not broadcast to "
                    f"its occupancy's {pooling.shape}."
                ) from None

        if self.is_claimed:
            self._spot_check(reference, cost, pooling.shape)
        blurring = unrolled.pooling(memory) if seen > memory else None
        return Variational(pooling, reference, cost, float(self.log_weight), blurring)

    def _spot_check(
        self, reference: Callable[[Floats], Floats], cost: Callable[[Floats], Floats], shape: Any
    ) -> None:
        rng = np.random.default_rng(0)
        own, other = rng.exponential(size=(2, *shape))
        best = reference(own)
        least = own * cost(best)
        if not np.isfinite(least).all():
            raise ModelError(f"The cost of {self!r} is not finite at its own reference.")
        for step in (1.0, 0.01, -0.01):
            if (
                own * cost(best + step * (reference(other) - best))
            ).sum() < least.sum() - 1e-10 * np.abs(least).sum():
                raise ModelError(
                    f"The reference of {self!r} does not minimise its cost: another costs less. "
                    "Check that they match, and that cost() normalises what it is given."
                )


class _Marginal(VariationalTerm):
    """The reference is the square root of the actions' distribution, which any array can be."""

    is_claimed = False

    def reference(self, occupancy: Floats) -> Floats:
        return np.asarray(np.sqrt(occupancy / occupancy.sum(axis=-1, keepdims=True)))

    def cost(self, reference: Floats) -> Floats:
        return -log_shares(reference * reference)


class TransferEntropy(_Marginal):
    """The sum over stages of I(state; action | the last ``memory`` actions), in nats.

    The program is convex only with ``memory="full"``. A run that has ended adds nothing.

    >>> import thermo_mdp as tm
    >>> model = tm.MDP.one_step(costs=[[0, 1], [1, 0]])
    >>> result = tm.Problem(model, tm.Minimize(tm.Cost() + TransferEntropy())).solve()
    >>> round(result.terms["transfer_entropy"], 6)
    0.110944
    """

    default_name = "transfer_entropy"
    measures = "transfer"
    shared = ("state",)

    def __init__(self, memory: Memory = 0, *, name: str | None = None) -> None:
        super().__init__(name=name)
        self.memory = read_memory(memory)

    def check(self, model: Model) -> None:
        if model.horizon is None:
            raise ModelError(
                f"{self!r} needs a model with a horizon=. "
                "For a stationary policy, use MutualInformation()."
            )

    def __repr__(self) -> str:
        name = f", name={self._name!r}" if self._name else ""
        return f"TransferEntropy(memory={self.memory!r}{name})"


class MutualInformation(_Marginal):
    """The occupancy's mass, times I(state; action) under its normalised form, in nats.

    It is for stationary policies, and is convex only if actions do not move the state.
    """

    default_name = "mutual_information"
    measures = "stationary"
    shared = "stage", "state"

    def charge(self, unrolled: Unrolled, seen: int) -> Charge:
        own = super().charge(unrolled, seen)
        if (unrolled.model.horizon or 1) == 1:
            return own
        assert isinstance(own, Variational)
        return Variational(
            own.pooling, own.reference, own.cost, 1.0, unrolled.pooling(0, ("stage",))
        )


class FinalCorrelation(_Charged):
    """I(the state at the horizon; all the actions), in nats, discounted as a terminal value is."""

    default_name = "final_correlation"
    measures = "final"
    memory = "full"

    def check(self, model: Model) -> None:
        if model.horizon is None or len(model.terminal_states):
            raise ModelError(
                f"{self!r} needs a model with a horizon= and no terminal states. "
                "Make those absorbing instead."
            )

    def charge(self, unrolled: Unrolled, seen: int) -> Charge:
        from scipy.sparse import csr_array

        model, (moves, stages, histories) = unrolled.model, unrolled.landings()
        moves = moves.tocoo()
        last = stages[moves.row] == stages.max()
        pairs, landings = moves.row[last], moves.col[last]
        count = int(histories.max()) + 1
        entries = (
            model.discount * moves.data[last],
            (histories[pairs] * model.n_states + landings, pairs),
        )
        return FinalInformation(
            csr_array(entries, (count * model.n_states, len(stages))), model.n_states
        )


def thermodynamic_objective(beta: float) -> Objective:
    """Minimize(Cost() + (TransferEntropy("full") - FinalCorrelation()) / beta), which is convex.

    This is section 4.5.1 of Kumar's dissertation, with the sign that the second law requires.
    """
    return Minimize(Cost() + (TransferEntropy("full") - FinalCorrelation()) / read_beta(beta))
