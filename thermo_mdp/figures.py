"""Figures and HTML, in which users' labels stay plain text."""

import html
from collections.abc import Iterable
from typing import Any

from thermo_mdp.arrays import optional_module

PLAIN = {"parse_math": False, "usetex": False}


def new_figure(panels: int) -> tuple[Any, list[Any]]:
    pyplot = optional_module("matplotlib.pyplot", "plot")
    size = 5.5 * panels, 4
    figure, axes = pyplot.subplots(1, panels, figsize=size, layout="constrained", squeeze=False)
    return figure, list(axes[0])


def own_axes(ax: Any) -> Any:
    return new_figure(1)[1][0] if ax is None else ax


def legend(ax: Any, lines: list[Any], names: Iterable[object]) -> None:
    # Names are set afterwards, so that a leading underscore or a dollar sign stays as it is.
    for text, name in zip(ax.legend(lines, ["name"] * len(lines)).get_texts(), names, strict=True):
        text.set(text=str(name), **PLAIN)


def html_table(heading: str, rows: Iterable[tuple[str, str]]) -> str:
    left = 'style="text-align: left"'
    cells = (
        f"<tr><th {left}>{html.escape(name)}</th><td {left}>{html.escape(text)}</td></tr>"
        for name, text in rows
    )
    return f"<p>{html.escape(heading)}</p><table>{''.join(cells)}</table>"
