"""Models that vary with time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from thermo_mdp.errors import ModelError
from thermo_mdp.models.base import Model
from thermo_mdp.models.stage import Stage
from thermo_mdp.models.states import read_terminal
from thermo_mdp.policies.labels import Labels
from thermo_solvers.dynamics import spread
from thermo_solvers.kernels import Floats

WHOLE_MODEL = "initial", "discount", "terminal_values"
EVERY_STAGE = "terminal_states", "states", "actions", "layout"


def read_stages(
    entries: Sequence[Any], build: Callable[..., Model], **options: Any
) -> tuple[list[Stage], dict[str, Any]]:
    """The stages, and the other arguments of `Model._assemble`."""
    if unknown := set(options) - {*WHOLE_MODEL, *EVERY_STAGE}:
        raise ModelError(
            f"from_stages takes {', '.join(WHOLE_MODEL + EVERY_STAGE)}; not {unknown}."
        )
    shared = {name: options[name] for name in EVERY_STAGE if name in options}
    models = [_as_model(index, entry, build, shared) for index, entry in enumerate(entries)]
    if not models:
        raise ModelError("from_stages needs at least one stage.")
    first, last = models[0], models[-1]
    for index, model in enumerate(models):
        for name, same in {
            "states": tuple(model.states) == tuple(first.states),
            "actions": tuple(model.actions) == tuple(first.actions),
            "terminal states": model.terminal_states.tolist() == first.terminal_states.tolist(),
            "discount": "discount" in options or model.discount == first.discount,
            "initial": "initial" in options
            or _agrees(model.initial, first.initial, 1 / model.n_states),
            "sign (costs or rewards)": model._sign == first._sign,
        }.items():
            if not same:
                raise ModelError(f"Stage {index} differs from stage 0 in its {name}.")
        if "terminal_values" not in options and not _agrees(
            model.terminal_values, last.terminal_values, 0
        ):
            raise ModelError(
                f"Stage {index} has terminal_values, but only the last stage's are paid."
            )
    states = Labels("state", first.n_states, options.get("states", first.states))
    actions = Labels("action", first.n_actions, options.get("actions", first.actions))
    terminal = read_terminal(options.get("terminal_states"), states)
    terminal[first.terminal_states] = True
    stages = []
    for model in models:
        stage = model._stages[0]
        if terminal.sum() > len(first.terminal_states):
            stage = stage.keeping(spread(stage.pairs.first, ~terminal))
        stages.append(replace(stage, pairs=replace(stage.pairs, states=states, actions=actions)))
    return stages, {
        "idle": first._idle,
        "sign": first._sign,
        "terminal": terminal,
        "horizon": len(stages),
        "average": False,
        "initial": options.get("initial", first.initial),
        "discount": options.get("discount", first.discount),
        "terminal_values": options.get("terminal_values", last.terminal_values),
    }


def _agrees(own: Floats, used: Floats, default: float) -> bool:
    return bool((own == used).all() or (own == default).all())


def _as_model(index: int, entry: Any, build: Callable[..., Model], shared: dict[str, Any]) -> Model:
    if isinstance(entry, Model) and len(entry._stages) == 1:
        return entry
    if not isinstance(entry, Mapping) or "transitions" not in entry:
        raise ModelError(
            f"Stage {index} must be an MDP that does not itself vary with time, "
            "or a mapping with 'transitions' and either 'costs' or 'rewards'."
        )
    try:
        return build(**{"horizon": 1, **shared, **entry})
    except ModelError as error:
        raise ModelError(f"Stage {index}: {error}") from None
