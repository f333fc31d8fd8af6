"""Print every table of docs/performance.md and docs/idps.md."""

import os
import platform
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

PACKAGES = "numpy", "scipy", "numba", "cvxpy", "scs", "clarabel", "quantecon"

print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores")
print(", ".join(f"{name} {version(name)}" for name in PACKAGES), flush=True)
for script in (
    "bellman.py",
    "todorov.py",
    "conic.py",
    "footprint.py",
    "learning.py",
    "workers.py",
    "regret.py",
    "information.py",
    "costs.py",
    "hidden.py",
    "bandits.py",
    "width.py",
    "features.py",
    "stopping.py",
):
    subprocess.run([sys.executable, Path(__file__).with_name(script)], check=True)
