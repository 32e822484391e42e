"""Runs clang-tidy on every C++ file of a build: tidy.py BUILD_FOLDER.

In a unity build each target is one file, so library headers are parsed once a target.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def complaints(build: Path, file: str) -> str:
    done = subprocess.run(
        ["clang-tidy", "--quiet", "-p", str(build), f"--config-file={ROOT}/.clang-tidy",
         f"--header-filter=^{ROOT}/", "--extra-arg=-Wno-unknown-warning-option",
         "--extra-arg=-Wno-ignored-optimization-argument", file],
        capture_output=True, text=True, check=False)
    return done.stdout + done.stderr if done.returncode else ""


def main() -> int:
    build = Path(sys.argv[1])
    commands = json.loads((build / "compile_commands.json").read_text())
    files = {entry["file"] for entry in commands if entry["file"].endswith((".cpp", ".cxx"))}
    longest_first = sorted(files, key=os.path.getsize, reverse=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        output = "".join(pool.map(lambda file: complaints(build, file), longest_first))
    print(output, end="")
    return 1 if output else 0


if __name__ == "__main__":
    sys.exit(main())
