"""Szilard's engine: one noisy look at a two-level system, then a protocol that extracts work.

No protocol can extract more than the information in that look. Longer ones come closer.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import thermo_mdp as tm

ERROR = 0.1
SENSOR = np.array([[1 - ERROR, ERROR], [ERROR, 1 - ERROR]])
TILTS = np.linspace(-2.4, 2.4, 33)  # the energy of level 1 less that of level 0, at beta = 1


def best_protocol(steps):
    model = tm.MDP.from_energies(np.stack([0 * TILTS, TILTS]), horizon=steps, start=len(TILTS) // 2)
    sensors = [SENSOR] + [np.full((2, 2), 0.5)] * (steps - 1)  # later readings show nothing
    return tm.Problem(model, tm.Minimize(tm.Cost()), memory=1, sensor=sensors).solve()


def tilts_after(reading, policy, steps):
    history = []
    for stage in range(steps):
        history.append(policy.probabilities(reading, stage, history).argmax())
    return [0, *TILTS[history], 0]


def main(lengths):
    bound = np.log(2) + (SENSOR[0] * np.log(SENSOR[0])).sum()
    print(f"The reading holds {bound:.4f} nats.\n\nsteps  work out  status")
    results = [best_protocol(steps) for steps in lengths]
    for steps, result in zip(lengths, results, strict=True):
        print(f"{steps:5}  {-result.value:8.4f}  {result.status}")
    books = results[0].thermodynamics()
    print(f"\nIn one step, the entropy production is {books.entropy_production:.4f}.")
    print(f"The second law requires at least Theta, {books.theta:.4f}.")

    figure, axes = plt.subplot_mosaic("ab;cc", figsize=(10, 6.5), layout="constrained")
    axes["a"].plot(lengths, [-each.value for each in results], "o-", label="best protocol found")
    axes["a"].axhline(bound, color="black", linestyle="--", label="Szilard bound")
    axes["a"].set(xlabel="steps", ylabel="work extracted, in kT")
    for reading in (0, 1):
        tilts = tilts_after(reading, results[-1].policy, lengths[-1])
        axes["b"].step(range(len(tilts)), tilts, where="post", label=f"reading {reading}")
    axes["b"].set(xlabel="step", ylabel="energy of level 1 less level 0")
    axes["a"].legend()
    axes["b"].legend()
    results[-1].network(steps=min(lengths[-1], 3), readings=True).plot(axes["c"])
    figure.savefig("szilard.png")
    print("\nSaved szilard.png.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, nargs="+", default=[1, 2, 3, 4, 6, 8, 12, 16])
    main(parser.parse_args().steps)
