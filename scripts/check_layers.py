"""Checks that each folder includes only the folders that docs/architecture.md allows it.

The linker already refuses a call across the layers; this also catches header-only use.
"""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# The folders of analysis/, in order of use. Each may include only itself and earlier ones.
ANALYSIS = [f"analysis/{folder}/" for folder in (
    "model", "roofline", "iterations", "reduce", "match", "waits", "tables", "graph", "replay",
    "windows", "blame", "fabric", "host", "memory", "progress", "findings", "verdict",
    "history", "stats")]

# The first entry that a file's path starts with decides.
MAY_INCLUDE = {
    "trace/": ["trace/"],
    "clocksync/": ["clocksync/", "trace/"],
    "transport/": ["transport/", "trace/"],
    "collector/ring/": ["collector/ring/"],
    "collector/inject/": ["collector/inject/", "collector/ring/"],
    "collector/": ["collector/", "transport/", "trace/"],
    **{folder: [*ANALYSIS[:place + 1], "clocksync/", "trace/"]
       for place, folder in enumerate(ANALYSIS)},
    "analysis/": ["analysis/", "clocksync/", "trace/"],
    "aggregator/": ["aggregator/", "analysis/", "clocksync/", "transport/", "trace/"],
    "report/web/": ["report/", "transport/http/", "analysis/", "clocksync/", "trace/"],
    "report/": ["report/", "analysis/", "clocksync/", "trace/"],
    "examples/": ["examples/"],
}


def main() -> int:
    faults = []
    for path in sorted({path for folder in MAY_INCLUDE for path in (ROOT / folder).rglob("*")}):
        if path.suffix not in (".h", ".cpp", ".cu"):
            continue
        name = path.relative_to(ROOT).as_posix()
        allowed = next(uses for folder, uses in MAY_INCLUDE.items() if name.startswith(folder))
        if name.startswith("analysis/") and name.count("/") > 1 and "analysis/" in allowed:
            faults.append(f"{name} is in a folder that has no place in the order\n")
        for header in re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE):
            if not header.startswith(tuple(allowed)):
                faults.append(f"{name} may not include {header}\n")
    print("".join(faults), end="")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
