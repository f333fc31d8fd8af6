"""A network's full joint distribution, and measures read from it."""

import numpy as np
from scipy.special import entr

import thermo_mdp as tm


class Brute:
    def __init__(self, net):
        self.net, self.names = net, net.nodes
        self.joint = np.ones(())
        for name in self.names:
            self.joint = self.joint * self.spread(net.table(name), [*net.parents(name), name])

    def spread(self, table, names):
        """With an axis for every node."""
        axes = [self.names.index(each) for each in names]
        others = [axis for axis in range(len(self.names)) if axis not in axes]
        return np.expand_dims(np.transpose(table, np.argsort(axes)), others)

    def marginal(self, names):
        return self.joint.sum(
            axis=tuple(axis for axis, name in enumerate(self.names) if name not in names),
            keepdims=True,
        )

    def entropy(self, names):
        return entr(self.marginal(names)).sum()

    def pointwise(self, first, second, given=()):
        logs = [
            np.log(self.marginal([*each, *given]) + 1e-300)
            for each in ([*first, *second], first, second, [])
        ]
        return logs[0] - logs[1] - logs[2] + logs[3]

    def information(self, first, second, given=()):
        return (self.joint * self.pointwise(first, second, given)).sum()

    def exchange(self):
        """Pointwise I_ini, I_tr and I_fin, from their definitions."""
        net = self.net
        system = [name for name in self.names if net.role(name) == "system"]
        others = [name for name in net.ancestors(system[-1]) if name not in system]
        transfer = sum(
            self.pointwise(
                [name], [each for each in net.parents(name) if each in system], others[:place]
            )
            for place, name in enumerate(others)
        )
        return (
            self.pointwise(system[:1], net.parents(system[0])),
            transfer,
            self.pointwise(system[-1:], others),
        )


def random_network(seed, steps=3, zeros=False):
    """With initial correlation, delays, sensors, memory, and nodes that lead nowhere."""
    rng, net, sizes = np.random.default_rng(seed), tm.CausalNetwork(), {}

    def add(name, role, needed, optional):
        parents = list(
            rng.permutation([*needed, *(each for each in optional if rng.random() < 0.5)])
        )
        sizes[name] = int(rng.integers(2, 4))
        table = rng.dirichlet(np.ones(sizes[name]), [sizes[each] for each in parents])
        if zeros:
            table = np.where(table < 0.2, 0, table)
        net.add(name, table / table.sum(axis=-1, keepdims=True), map(str, parents), role)

    add("c0", "controller", [], [])
    for step in range(1, steps + 1):
        others = [name for name in sizes if not name.startswith("x")]
        add(f"x{step}", "system", [f"x{step - 1}"] * (step > 1), others)
        add(f"y{step}", "observation", [], [name for name in sizes if name.startswith("x")])
        add(f"c{step}", "controller", [], list(sizes)[-5:])
    return net
