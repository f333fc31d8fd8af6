"""Run the benchmarks, or those that are named, and rewrite their tables in the manual.

In the manual, a comment with a script's name stands before each of its tables.
"""

import os
import platform
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

HERE = Path(__file__).parent
PAGES = [HERE.parent / "docs" / name for name in ("performance.md", "idps.md")]
PACKAGES = "numpy", "scipy", "numba", "pandas", "cvxpy", "scs", "clarabel", "quantecon"
TABLE = r"(?:\|.*\n)+"


def machine():
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    processor = named[1] if named else platform.processor() or platform.machine()
    versions = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    software = f"Python {platform.python_version()}, {versions}"
    heading = "| machine | software |\n|---|---|\n"
    return f"{heading}| {os.cpu_count()} cores, {processor} | {software} |\n"


def rewrite(script, output):
    """Tables are matched by their headings, so one that the script skipped stays as it is."""
    tables = re.findall(TABLE, output)

    def newest(old):
        heading = old[2].partition("\n")[0]
        index = next((k for k, each in enumerate(tables) if each.startswith(heading)), None)
        return old[0] if index is None else old[1] + tables.pop(index)

    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        page.write_text(
            re.sub(rf"(<!-- {script} -->\n\n)({TABLE})", newest, text), encoding="utf-8"
        )
    if tables:
        raise SystemExit(f"The manual has no place for this table of {script}:\n{tables[0]}")


def main(scripts):
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    rewrite("machine", machine())
    for script in scripts or dict.fromkeys(re.findall(r"<!-- (\w+\.py) -->", manual)):
        print(script, flush=True)
        output = subprocess.check_output(
            [sys.executable, "-Xutf8", HERE / script], encoding="utf-8"
        )
        print(output, flush=True)
        rewrite(script, output)


if __name__ == "__main__":
    main(sys.argv[1:])
