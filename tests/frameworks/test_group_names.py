"""Groups have the names that their framework gives them: with Gloo, and with NCCL on a GPU."""

import ctypes
import importlib
from types import SimpleNamespace

import pytest
from harness import SOURCE, report, run
from matrix import STEPS


def named_groups(testbed, folder, *arguments):
    """For each named group that reduced in every step: its name, role, ranks and calls a step."""
    testbed.run_traced(folder / "job", "named_groups", 4, *arguments)
    result = report(folder / "job" / "run.dprof")
    calls = {row["communicator"]: row["count"] // STEPS for row in result["operations"]
             if row["function"] == "AllReduce" and row["count"] >= STEPS}
    assert not any(group["role_is_inferred"] for group in result["groups"])
    return result, {(group["name"], group["role"], *group["ranks"]): calls[group["communicator"]]
                    for group in result["groups"] if group["communicator"] in calls}


@pytest.mark.parametrize("connects", ["at_once", "at_first_use"])
def test_a_device_mesh(testbed, connects, tmp_path):
    if (testbed.device, connects) == ("cpu", "at_first_use"):
        pytest.skip("Gloo always connects at once")
    result, groups = named_groups(testbed, tmp_path, "mesh", connects)
    assert groups == {("mesh_tp", "tensor", 0, 1): 1, ("mesh_tp", "tensor", 2, 3): 1,
                      ("mesh_dp", "data", 0, 2): 2, ("mesh_dp", "data", 1, 3): 2}
    assert result["ranks"][2]["coordinates"] == {"data": 1, "tensor": 0}


def test_megatron(testbed, tmp_path):
    if run(testbed.python, "-c", "import importlib.util as u; exit(not u.find_spec('megatron'))",
           env=testbed.variables, status=None).returncode:
        pytest.skip("Megatron-LM is not on the PYTHONPATH")
    result, groups = named_groups(testbed, tmp_path, "megatron", "at_first_use")
    assert {key: calls for key, calls in groups.items() if key[2] == 0} == {
        ("TENSOR_MODEL_PARALLEL_GROUP", "tensor", 0, 1): 1, ("EMBEDDING_GROUP", None, 0, 2): 2,
        ("PIPELINE_MODEL_PARALLEL_GROUP", "pipeline", 0, 2): 3}
    assert result["ranks"][3]["coordinates"] == {"pipeline": 1, "tensor": 1}


@pytest.fixture
def hook(monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    monkeypatch.syspath_prepend(SOURCE / "collector" / "inject" / "python")
    return importlib.import_module("_dprof.groups")


def nccl_options(hook, **changes):
    config = hook.NcclConfig(**{"size": 80, "magic": 0xcafebeef, "version": 22809, **changes})
    return SimpleNamespace(
        config=SimpleNamespace(unsafe_get_ptr=lambda: ctypes.addressof(config)),
        name=lambda: config.name and ctypes.string_at(config.name))


def test_nccl_s_configuration_is_written_only_where_that_is_safe(hook):
    names, own_name = hook.NcclNames(), ctypes.create_string_buffer(b"mine")
    for changes, expected in (({}, b"mesh_tp"), ({"version": 22605}, None), ({"magic": 1}, None),
                              ({"size": 48}, None),
                              ({"name": ctypes.addressof(own_name)}, b"mine")):
        options = nccl_options(hook, **changes)
        names.give(options, "mesh_tp")
        assert options.name() == expected


def test_shared_options_never_give_a_group_another_s_name(hook):
    names, options = hook.NcclNames(), nccl_options(hook)
    names.give(options, "default_pg")
    with names.lent(options, "mesh_dp"):
        assert options.name() == b"mesh_dp"
    assert options.name() == b"default_pg"
    for name in ("mesh_tp", "mesh_tp"):
        names.give(options, name)
        assert options.name() is None
