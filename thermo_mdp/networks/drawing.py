"""Drawing a network in lanes."""

import math
from collections.abc import Hashable
from typing import Any

from thermo_mdp.arrays import optional_module
from thermo_mdp.figures import PLAIN
from thermo_mdp.networks.joint import Node

LANES = "parameter", "system", "observation", "belief", "controller"


def draw(nodes: dict[Hashable, Node], ax: Any) -> Any:
    import networkx as nx

    pyplot = optional_module("matplotlib.pyplot", "plot")
    roles = [node.role for node in nodes.values()]
    lanes = [role for role in dict.fromkeys([*LANES, *roles]) if role in roles]
    places, latest = dict[Hashable, tuple[int, int]](), dict.fromkeys(lanes, -1)
    for name, node in nodes.items():
        latest[node.role] = 1 + max(
            [latest[node.role], *(places[each][0] for each in node.parents)]
        )
        places[name] = latest[node.role], -lanes.index(node.role)
    width = max(latest.values(), default=0) + 1
    if ax is None:
        size = min(1.5 + 0.55 * width, 60), 0.8 + 0.9 * len(lanes)
        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    for lane in range(len(lanes)):
        ax.axhspan(-lane - 0.5, -lane + 0.5, color=f"C{lane}", alpha=0.12, lw=0)
    edges = [(parent, name) for name, node in nodes.items() for parent in node.parents]
    graph = nx.DiGraph(edges)
    graph.add_nodes_from(nodes)
    taken = set(places.values())

    def passes_a_node(edge: tuple[Hashable, Hashable]) -> bool:
        (left, lane), (right, other) = places[edge[0]], places[edge[1]]
        steps = math.gcd(right - left, other - lane)
        across, down = (right - left) // steps, (other - lane) // steps
        return any((left + k * across, lane + k * down) in taken for k in range(1, steps))

    for bend in (False, True):
        own = [edge for edge in edges if passes_a_node(edge) == bend]
        nx.draw_networkx_edges(
            graph, places, own, ax=ax, node_size=620, connectionstyle=f"arc3,rad={0.35 * bend}"
        )
    if places:
        across, down = zip(*places.values(), strict=True)
        styles = ["--" if node.table is None else "-" for node in nodes.values()]
        outline = {"edgecolors": [f"C{-y}" for y in down], "linestyle": styles, "linewidths": 1.5}
        ax.scatter(across, down, 560, "white", zorder=2, **outline)
    for name, (x, y) in places.items():
        points = min(max(45 / len(str(name) or " "), 5), 9)
        ax.text(x, y, str(name), ha="center", va="center", size=points, zorder=3, **PLAIN)
    ax.set(
        xlim=(-0.7, width - 0.3), ylim=(0.5 - max(len(lanes), 1), 0.5), xticks=[], frame_on=False
    )
    ax.set_yticks(range(0, -len(lanes), -1), lanes, **PLAIN)
    ax.tick_params(left=False, labelleft=True)
    return ax
