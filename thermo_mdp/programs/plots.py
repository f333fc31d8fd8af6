"""Drawing a result's values, policy and occupancy."""

from numbers import Integral
from typing import Any

import numpy as np

from thermo_mdp.arrays import as_count, check_dense
from thermo_mdp.errors import ModelError, UndefinedError
from thermo_mdp.figures import PLAIN, new_figure, own_axes
from thermo_mdp.models import Model
from thermo_mdp.policies.labels import Labels
from thermo_mdp.programs.result import Result
from thermo_solvers.dynamics import normalised, owners, spread, state_sums, uniform
from thermo_solvers.kernels import Floats, Integers

MOST_DOTS, MOST_TICKS, MOST_ARROWS, MOST_PIXELS = 50, 25, 30, 1000


class Picture:
    def __init__(self, result: Result, stage: int | None, shape: tuple[int, int] | None) -> None:
        self._result, self._model, pairs = result, result.model, result.model.pairs
        self._cells = _cells(result.model, shape)
        self._stage = None if stage is None else Labels("stage", pairs.horizon or 1).index(stage)
        stages, self._states = np.divmod(owners(pairs.first).astype(np.int64), pairs.states.size)
        self._shown = np.ones(len(pairs), bool) if stage is None else stages == self._stage

    def figure(self) -> Any:
        panels = [self.values, self.policy, self.occupancy]
        try:
            self._values()
        except UndefinedError:
            del panels[0]
        figure, axes = new_figure(len(panels))
        for panel, ax in zip(panels, axes, strict=True):
            panel(ax)
        return figure

    def values(self, ax: Any) -> Any:
        return self._by_state(self._values(), "bias" if self._model.average else "value", ax)

    def occupancy(self, ax: Any) -> Any:
        return self._by_state(self._summed(self._result._per_pair), "expected visits", ax)

    def policy(self, ax: Any) -> Any:
        from scipy.special import entr

        model, weights, ax = self._model, self._weights(), own_axes(ax)
        if self._cells is None:
            return self._table(weights, ax)
        first = model.pairs.first
        chances = normalised(first, weights)
        entropies = self._summed(weights * spread(first, state_sums(first, entr(chances))))
        deciding = self._summed(weights) > 0
        self._by_state(
            np.where(deciding, entropies, np.nan), "entropy of the choice", ax, "Oranges"
        )
        spacing = int(self._cells.max()) // MOST_ARROWS + 1
        drawn = deciding & (self._cells >= 0).all(axis=1) & (self._cells % spacing == 0).all(axis=1)
        (rows, columns), (down, right) = self._cells[drawn].T, self._moves(weights)[drawn].T
        style = {"angles": "xy", "scale_units": "xy", "scale": 1.2 / spacing, "pivot": "middle"}
        ax.quiver(columns, rows, right, down, **style)
        ax.set_title("policy")
        return ax

    def _values(self) -> Floats:
        if self._stage:
            raise UndefinedError("A result holds the values of the first stage only.")
        return self._result.values

    def _summed(self, per_pair: Floats) -> Floats:
        return np.bincount(self._states, per_pair * self._shown, self._model.n_states).astype(float)

    def _weights(self) -> Floats:
        """Each pair's share of its state's choices. Stages count as often as they are met."""
        result, first = self._result, self._model.pairs.first
        is_mixed = len(result.policy.components) > 1
        weights = result._per_pair + 1e-12 * (uniform(first) if is_mixed else result._probabilities)
        if not np.isfinite(weights).all():
            weights = result._probabilities
        totals = self._summed(weights)[self._states]
        return np.asarray(weights * self._shown / np.where(totals > 0, totals, 1.0))

    def _moves(self, weights: Floats) -> Floats:
        """(S, 2): the mean step across the map."""
        assert self._cells is not None
        model, is_mapped = self._model, (self._cells[:, 0] >= 0).astype(float)

        def ahead(values: Floats) -> Floats:
            return model.per_pair(lambda stage: stage.dynamics.expect(values * is_mapped))

        stays = ahead(is_mapped)
        steps = (ahead(axis) - stays * axis[self._states] for axis in self._cells.T.astype(float))
        return np.column_stack([self._summed(weights * each) for each in steps])

    def _table(self, weights: Floats, ax: Any) -> Any:
        """On a large model, a pixel is the mean over neighbouring states."""
        pairs = self._model.pairs
        sizes = np.array([pairs.states.size, pairs.actions.size])
        across, down = pixels = np.minimum(sizes, MOST_PIXELS)
        columns = self._states * across // sizes[0]
        places = pairs.choices.astype(np.int64) * down // sizes[1] * across + columns
        image = np.bincount(places, weights, pixels.prod()).reshape(down, across)
        shares = image / np.maximum(image.sum(axis=0), 1e-300)
        extent = -0.5, sizes[0] - 0.5, sizes[1] - 0.5, -0.5
        drawn = ax.imshow(shares, "Blues", vmin=0, vmax=1, aspect="auto", extent=extent)
        ax.figure.colorbar(drawn, ax=ax, label="probability")
        _label(ax.xaxis, pairs.states)
        _label(ax.yaxis, pairs.actions)
        ax.set_title("policy")
        return ax

    def _by_state(self, numbers: Floats, name: str, ax: Any, colours: str = "viridis") -> Any:
        ax, numbers = own_axes(ax), np.where(np.isfinite(numbers), numbers, np.nan)
        ax.set_title(name)
        if self._cells is None:
            ax.plot(numbers, "o" if len(numbers) <= MOST_DOTS else "-")
            _label(ax.xaxis, self._model.pairs.states)
            return ax
        is_mapped = self._cells[:, 0] >= 0
        check_dense(shape := tuple((self._cells.max(axis=0) + 1).tolist()), "the map")
        image = np.full(shape, np.nan)
        image[tuple(self._cells[is_mapped].T)] = numbers[is_mapped]
        ax.set_facecolor("lightgrey")
        ax.figure.colorbar(ax.imshow(image, colours), ax=ax, label=name)
        ax.locator_params(integer=True)
        return ax


def _cells(model: Model, shape: tuple[int, int] | None) -> Integers | None:
    if shape is not None:
        sides = [as_count(each, "Each side of shape") for each in np.ravel(shape).tolist()]
        if len(sides) != 2 or sides[0] * sides[1] != model.n_states:
            raise ModelError(f"shape must be (rows, columns), with {model.n_states} cells in all.")
        return np.argwhere(np.ones(sides))
    if model._cells is not None:
        return model._cells
    is_cell = (
        isinstance(label, tuple)
        and len(label) == 2
        and all(isinstance(each, Integral) and 0 <= int(each) <= model.n_states for each in label)
        for label in model.states
    )
    return np.array(model.states, np.int64) if all(is_cell) else None


def _label(axis: Any, labels: Labels) -> None:
    axis.set_label_text(labels.kind)
    if labels.size <= MOST_TICKS:
        names = list(map(str, labels.names))
        is_crowded = axis.axis_name == "x" and sum(map(len, names)) > 45
        axis.set_ticks(range(labels.size), names, rotation=90 * is_crowded, **PLAIN)
