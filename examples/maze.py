"""As information gets dearer, the route through a maze changes to one that needs less attention."""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import thermo_mdp as tm


def main(betas, starts=None):
    maze = tm.scenarios.maze()
    size = 3.2 * len(betas), 3.7
    figure, axes = plt.subplots(1, len(betas), figsize=size, layout="constrained", squeeze=False)
    print("beta    value    cost    nats  lower bound")
    for beta, ax in zip(betas, axes[0], strict=True):
        objective = tm.Minimize(tm.Cost() + tm.TransferEntropy() / beta)
        result = tm.Problem(maze, objective).solve(starts=starts)
        bound = result.value - result.gap
        cost, nats = result.terms["cost"], result.terms["transfer_entropy"]
        print(f"{beta:4g}  {result.value:7.3f}  {cost:6.2f}  {nats:6.2f}  {bound:11.2f}")
        visits = np.full((20, 20), np.nan)
        visits[tuple(np.transpose(maze.states))] = result.state_occupancy.sum(axis=0)
        ax.imshow(visits, cmap=plt.get_cmap("Blues").with_extremes(bad="black"), vmin=0, vmax=1.2)
        ax.scatter([8, 15], [2, 17], c=["tab:green", "tab:red"], edgecolors="white")
        ax.set(title=f"beta {beta:g}\ncost {cost:.1f}, {nats:.2f} nats", xticks=[], yticks=[])
    figure.savefig("maze.png")
    print("Saved maze.png: the expected visits to each cell, from green to red.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--betas", type=float, nargs="+", default=[10, 1, 0.5, 0.1])
    main(parser.parse_args().betas)
