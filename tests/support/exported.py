"""Looks at single events of a run, through `dprof export`."""

import sqlite3
import tempfile
from pathlib import Path

from harness import dprof


def exported(*arguments):
    """A function that runs a query on the export of the given inputs and returns its rows."""
    memory = sqlite3.connect(":memory:")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "run.sqlite"
        dprof("export", *arguments, "-o", path)
        database = sqlite3.connect(path)
        database.backup(memory)
        database.close()
    return lambda query: memory.execute(query).fetchall()
