"""The layout, the collectives' totals, a pipeline's schedule and the all-to-all's matrix."""

from foreign_traces import ALL_REDUCE, collective, kernel, write_kineto
from harness import FIXTURES, TOOLS, report, run
from parallel_traces import Job
from viewer_page import details, find, html, in_sight, point, table_rows


def test_the_grid_has_a_line_for_each_stage_and_tensor_groups_stand_together(browser, tmp_path):
    run(TOOLS / "simulate", tmp_path / "run", "--ranks", 8, "--tensor", 2, "--pipeline", 2,
        "--kernels", 1)
    places = {row["rank"]: row["coordinates"] for row in report(tmp_path / "run")["ranks"]}
    browser.open(html(tmp_path / "run", tmp_path))
    assert browser.text("[data-card=layout] .aside") == "pipeline 2 × data 2 × tensor 2"
    assert browser.text(".grid-line > span").split("\n") == ["Stage 0", "Stage 1"]
    shown = [[places[int(rank)] for rank in cluster.text.split()]
             for cluster in browser.all(".cluster")]
    assert shown == [[{"pipeline": stage, "data": replica, "tensor": shard} for shard in range(2)]
                     for stage in range(2) for replica in range(2)]
    assert {row["Role"] for row in table_rows(browser, "operations")} == {
        "pipeline", "data", "tensor"}


def test_collectives_are_sorted_by_their_total_with_its_waiting(browser, tmp_path):
    """The all-gather transfers for the shortest time, but rank 0 waits 8 ms in it."""
    for rank in range(2):
        write_kineto(tmp_path / f"job/rank{rank}.json", [
            kernel(ALL_REDUCE, 0, 500, **collective("allreduce", [0, 1])),
            kernel("ncclDevKernel_AllGather_RING_LL", 1000 + 8000 * rank, 8100 - 8000 * rank,
                   **collective("allgather", [0, 1]))], rank, host_name="a")
    browser.open(html(tmp_path / "job", tmp_path))
    assert [(row["Function"], row["Total"], row["Waiting"])
            for row in table_rows(browser, "operations")] == [
        ("AllGather", "4.10 ms", "4.00 ms"), ("AllReduce", "500 µs", "0 ns")]


def test_a_pipelines_schedule_has_its_stages_and_an_arrow_leads_to_its_transfer(browser, tmp_path):
    browser.open(html(FIXTURES / "gpu/pytorch-pipeline", tmp_path))
    chart = "[data-card=schedule] canvas"
    frame = in_sight(browser, chart)
    assert browser.hover(frame["x"] + 300, frame["y"] + 54).startswith("Stage 1\nDoing")
    between = frame["y"] + 34
    x = next(x for x in range(int(frame["x"]) + 124, int(frame["right"]), 8)
             if browser.hover(x, between).startswith("Rank 0 to rank 1\nSize"))
    browser.click_at(x, between)
    assert browser.place()["rank"] == "1"
    assert sorted(browser.text(".member > :first-child").split("\n")) == ["Rank 0", "Rank 1"]


def test_a_job_without_a_pipeline_or_an_all_to_all_has_no_such_card(browser, saved):
    browser.open(saved)
    assert browser.all("[data-card=schedule], [data-card=all_to_all]") == []


def test_the_all_to_all_matrix_goes_from_a_line_to_a_column(browser, tmp_path):
    job = Job(2)
    for _ in job.steps(1):
        job.all_to_all([[1, 3], [2, 4]])
    browser.open(html(job.write(tmp_path / "job"), tmp_path))
    frame = in_sight(browser, "[data-card=all_to_all] canvas")
    assert [browser.hover(x, frame["y"] + y).split("\nClick")[0] for y in (30, 60)
            for x in (frame["x"] + 100, frame["right"] - 20)] == [
        f"Rank {pair // 2} to rank {pair % 2}\nSent\n{size}.00 KiB"
        for pair, size in enumerate([1, 3, 2, 4])]


def test_an_all_to_all_whose_size_varies_has_its_bandwidth_drawn(browser, tmp_path):
    job = Job(2)
    for _ in job.steps(3):
        job.all_to_all([[1, 3], [2, 4]])
        job.all_to_all([[5, 3], [2, 9]])
    browser.open(html(job.write(tmp_path / "job"), tmp_path))
    (operation,) = table_rows(browser, "operations")
    assert " to " in operation["Size"]
    assert "AllToAll" in browser.text("[data-card=bandwidth] .legend")


def test_a_kernel_that_was_inferred_to_communicate_is_drawn_so(browser, tmp_path):
    job = Job(4)
    for _ in job.steps(6):
        for number, rank in enumerate(job.ranks):
            rank.work("prepare", 8300 if number == 2 else 300)
        for _layer in range(4):
            job.compute(2000)
            job.meet("mix", 100)
    browser.open(html(job.write(tmp_path / "job"), tmp_path) + "#view=timeline")
    find(browser, "mix")
    assert "Waiting" in details(browser) and len(browser.all(".member")) == 4


def test_gloo_has_its_own_track_and_its_ranks_compute_between_operations(browser, tmp_path):
    job = Job(2)
    job.has_gpu = False
    for _ in job.steps(6):
        job.ranks[1].work("prepare", 4000)
        job.wait_until(job.gloo(200))
        for rank in job.ranks:
            rank.work("aten::mm", 4000, "cpu_op")
    browser.open(html(job.write(tmp_path / "job"), tmp_path) + "#view=timeline")
    doing = {browser.hover(*point(browser, "ranks", share / 20, 12)).split("\n")[6]
             for share in range(6, 14)}
    assert {"Compute", "Waiting"} <= doing
    assert "Gloo operations" in browser.hover(*point(browser, "cpu", -0.1, 28))
