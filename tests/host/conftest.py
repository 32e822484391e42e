import json
import os
import subprocess

import pytest
from harness import TOOLS, environment


class Hardware:
    """Simulated GPUs and switches, as the fake NVML and DCGM libraries read them."""

    def __init__(self, path):
        self.path = path
        self.state = {}

    def set(self, values):
        self.state.update(values)
        draft = self.path.with_suffix(".new")
        draft.write_text("".join(
            f"{key} {value}\n" for key, value in self.state.items() if value is not None))
        os.replace(draft, self.path)

    def environment(self):
        """Both fakes are always there, so that no real library is ever opened."""
        folders = [TOOLS / "fake_nvml", TOOLS / "fake_dcgm", os.environ.get("LD_LIBRARY_PATH")]
        return environment(
            FAKE_HARDWARE=self.path, LD_LIBRARY_PATH=":".join(str(f) for f in folders if f))


@pytest.fixture
def hardware(tmp_path):
    simulated = Hardware(tmp_path / "hardware.txt")
    simulated.set({"gpus": 1})
    return simulated


@pytest.fixture
def source(hardware):
    """Opens a counter source, and gives a function that reads it once."""
    readers = []

    def open_source(*arguments):
        reader = subprocess.Popen(
            [TOOLS / "read_source", *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            text=True, env=hardware.environment())
        readers.append(reader)

        def read():
            print(file=reader.stdin, flush=True)
            return json.loads(reader.stdout.readline())

        return read

    yield open_source
    for reader in readers:
        reader.communicate()
        assert reader.returncode == 0
