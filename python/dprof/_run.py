"""An export's tables as frames."""

from __future__ import annotations

import functools
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

if TYPE_CHECKING:
    from pandas import DataFrame


class _Table:
    """Reads the table of its own name at first use, and leaves the frame in its place."""

    def __set_name__(self, owner: type[Run], name: str) -> None:
        self._name = name

    @overload
    def __get__(self, run: None, owner: type[Run]) -> _Table: ...

    @overload
    def __get__(self, run: Run, owner: type[Run]) -> DataFrame: ...

    def __get__(self, run: Run | None, owner: type[Run]) -> _Table | DataFrame:
        if run is None:
            return self
        return vars(run).setdefault(self._name, run.table(self._name))


class Run:
    """One job. Times are integer nanoseconds on one clock, and what was not measured is NA."""

    ranks = _Table()
    iterations = _Table()
    rank_iterations = _Table()
    critical_path = _Table()
    collectives = _Table()
    collective_members = _Table()
    findings = _Table()
    clocks = _Table()
    quality = _Table()
    processes = _Table()
    threads = _Table()
    counters = _Table()
    kernels = _Table()
    memory_ops = _Table()
    cuda_calls = _Table()
    ranges = _Table()
    mpi_calls = _Table()
    network_transfers = _Table()
    stack_samples = _Table()
    python_samples = _Table()
    model_inputs = _Table()
    memory_readings = _Table()
    gpu_samples = _Table()
    thread_states = _Table()

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        """The export, read-only. It needs no pandas."""

    @property
    def name(self) -> str:
        return str(self.database.execute("SELECT name FROM run").fetchone()[0])

    def table(self, name: str) -> DataFrame:
        """A fresh frame of any table of the export."""
        columns = self.database.execute("SELECT type FROM pragma_table_info(?)", [name]).fetchall()
        if not columns:
            raise KeyError(f"the export has no table {name!r}")
        return _frame(self.database.execute(f'SELECT * FROM "{name}"'), [row[0] for row in columns])

    def query(self, sql: str, *parameters: object) -> DataFrame:
        """The answer to a SELECT, for tables that are too large to load whole."""
        cursor = self.database.execute(sql, parameters)
        return _frame(cursor, [""] * len(cursor.description))

    def close(self) -> None:
        """Frees the export's disk space. Frames that were read stay valid."""
        self.database.close()

    def __enter__(self) -> Run:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<dprof.Run {self.name!r}>"


def connect(export: Path) -> sqlite3.Connection:
    """The connection outlives the file's removal."""
    database = sqlite3.connect(f"{export.resolve().as_uri()}?immutable=1", uri=True,
                               check_same_thread=False)
    # A million kernels have a few hundred names, which then take their memory once.
    database.text_factory = functools.lru_cache(maxsize=4096)(bytes.decode)
    return database


def _dtype(values: Sequence[Any], declared: str) -> str | None:
    """By itself, pandas makes integers with gaps floats, which cannot hold nanosecond times."""
    types = set(map(type, values))
    has_gaps = type(None) in types
    types.discard(type(None))
    if types == {int} or (not types and declared == "INTEGER"):
        return "Int64" if has_gaps else "int64"
    if float in types or declared == "REAL":
        return None if str in types else "float64"
    return None if types else "object"


def _frame(cursor: sqlite3.Cursor, declared_types: list[str]) -> DataFrame:
    try:
        import pandas
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "frames need pandas: python3 -m pip install pandas", name="pandas") from error
    columns = list(zip(*cursor.fetchall())) or [()] * len(declared_types)
    frame = pandas.DataFrame({
        place: pandas.Series(values, dtype=_dtype(values, declared))
        for place, (values, declared) in enumerate(zip(columns, declared_types))})
    frame.columns = [column[0] for column in cursor.description]
    return frame
