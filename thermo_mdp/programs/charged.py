"""A program with information charges or a sensor, as arrays for the solvers."""

import numpy as np

from thermo_mdp.arrays import check_dense
from thermo_mdp.errors import ModelError
from thermo_mdp.models.history import Unrolled
from thermo_mdp.policies import MemoryPolicy, Policy
from thermo_mdp.programs.lowered import Lowered
from thermo_mdp.programs.structure import Structure
from thermo_solvers.information.program import Program, Tie, Total
from thermo_solvers.kernels import Floats, Indices, pointers


class Charged:
    """The process of ``lowered``, unrolled over the actions that ``structure`` tracks."""

    def __init__(self, lowered: Lowered, structure: Structure) -> None:
        self.lowered, self.structure, self.model = lowered, structure, lowered.model
        statement = lowered.statement
        origin = None if lowered.kept is None else np.flatnonzero(lowered.kept)
        self.unrolled = Unrolled(self.model, 0, lowered.process, origin)
        functionals = lowered.functionals
        if structure.tracked:
            self.unrolled = Unrolled.of(self.model, structure.tracked)
            if lowered.kept is not None:
                self.unrolled = self.unrolled.keeping(self.unrolled.lifted(lowered.kept))
            places = (
                np.arange(len(self.model.pairs))
                if lowered.kept is None
                else lowered.kept.cumsum() - 1
            )
            places = self.unrolled.lifted(places)
            functionals = [each.taken(places, self.unrolled.first) for each in functionals]
        weighted = [statement.charged(each) for each in statement.expressions]
        self.terms = list({id(term): term for each in weighted for _, term in each}.values())
        charges = [
            charge
            for term in self.terms
            if (charge := term.charge(self.unrolled, structure.memory))
        ]
        totals = [
            Total(
                functional,
                np.array([sum(w for w, own in each if own is term) for term in self.terms], float),
            )
            for functional, each in zip(functionals, weighted, strict=True)
        ]
        tie, self.actions = None, self.unrolled.actions
        self._places: Indices | None = None  # of each choice, in the policy's table
        if structure.sensor is not None or structure.memory < structure.tracked:
            tie, self._places = self._tie()
            self.actions = self._places % np.uint32(self.model.n_actions)
        self.program = Program(self.unrolled.process, charges, totals, statement.equality, tie)

    @property
    def work(self) -> int:
        """The transitions that one sweep visits, roughly."""
        dynamics = self.model._stages[-1].dynamics
        return int(
            len(self.unrolled.actions) * dynamics.row_length * (1 if self.model.horizon else 30)
        )

    def policy(self, choices: Floats) -> Policy:
        structure, model = self.structure, self.model
        if not structure.tracked and structure.sensor is None:
            return self.lowered.policy([(1.0, choices)])
        if not structure.memory and structure.sensor is None:
            assert self._places is not None
            weights = np.zeros(len(model.pairs))
            weights[model.pairs.locate(self._places.astype(np.int64))] = choices
            return Policy._on_pairs(model.pairs, weights, model._idle)
        stages, contexts, _, width = self.unrolled.shape(structure.memory)
        check_dense(shape := (stages, contexts, structure.readings.size, width), "the policy")
        table = np.zeros(shape)
        places = (
            self.unrolled.pooling(structure.memory).where if self._places is None else self._places
        )
        table.reshape(-1)[places] = choices
        for stage in range(min(structure.memory, stages)):
            table[stage] = np.resize(table[stage, : width**stage], shape[1:])
        idle = model._idle if structure.sensor is None else np.zeros(shape[2], int)
        table += (table.sum(axis=3, keepdims=True) == 0) * np.eye(width)[idle]
        axes = model.pairs.states, structure.readings, model.pairs.actions
        return MemoryPolicy._of(
            table, structure.memory, structure.sensor, axes, model.horizon is not None
        )

    def _tie(self) -> tuple[Tie, Indices]:
        """A choice for each stage, context, reading and action that is open wherever it is made."""
        from scipy.sparse import csr_array, eye_array

        structure, model = self.structure, self.model
        sensor = (
            eye_array(model.n_states, format="csr")
            if structure.sensor is None
            else csr_array(structure.sensor.reshape(-1, structure.readings.size))
        )
        pooling = self.unrolled.pooling(structure.memory)
        count, width = sensor.shape[1], model.n_actions
        outer, states, actions = np.unravel_index(
            pooling.where, (np.prod(pooling.shape[:2]), *pooling.shape[2:])
        )
        check_dense(
            (len(states), int(np.diff(sensor.indptr).max()) * 5),
            "the sensor's links",
            "Use fewer readings.",
        )
        stages = outer // pooling.shape[1]
        links = sensor[(stages * model.n_states + states) % sensor.shape[0]].tocoo()
        rows = outer[links.row] * count + links.col
        places, columns, votes = np.unique(
            rows * width + actions[links.row], return_inverse=True, return_counts=True
        )
        leads = np.isin(links.row, self.unrolled.process.first[:-1])
        voters = np.bincount(rows[leads], minlength=rows.max(initial=0) + 1)
        is_open = votes == voters[places // width]
        if (stuck := np.setdiff1d(places // width, places[is_open] // width)).size:
            raise ModelError(
                f"No action is available in all the states that can give "
                f"{structure.readings.describe(stuck[0] % count)}. Allow one in all of them."
            )
        matrix = csr_array((links.data, (links.row, columns)), (len(states), len(places)))
        first = pointers(np.unique(places[is_open] // width, return_counts=True)[1])
        return Tie(matrix[:, is_open], first), places[is_open].astype(np.uint32)
