"""PyTorch traces of made-up jobs on one host, whose ranks run in step and wait for each other."""

import json
import math

from foreign_traces import ALL_REDUCE, SEND_RECV, collective, event, kernel, launch, write_kineto

LAUNCH_US = 5


class Rank:
    """Its host runs ahead of its one stream. Times are in microseconds."""

    def __init__(self):
        self.events = []
        self.host = self.gpu = 1000
        self.correlation = 0

    def issue(self, call="cudaLaunchKernel"):
        """When the stream can start what this call issues."""
        self.correlation += 1
        self.events.append(launch(self.host, self.correlation, call))
        self.host += LAUNCH_US
        return max(self.host, self.gpu)

    def run(self, name, start, end, **args):
        self.events.append(kernel(name, start, end - start, correlation=self.correlation, **args))
        self.gpu = end

    def compute(self, us, name="gemm"):
        start = self.issue()
        self.run(name, start, start + us)

    def work(self, name, us, category="user_annotation"):
        self.events.append(event(category, name, self.host, us))
        self.host += us

    def synchronise(self):
        end = max(self.host, self.gpu) + LAUNCH_US
        self.events.append(
            event("cuda_runtime", "cudaDeviceSynchronize", self.host, end - self.host))
        self.host = end


class Job:
    def __init__(self, size):
        self.ranks = [Rank() for _ in range(size)]
        self.everyone = list(range(size))
        self.has_gpu = True

    def steps(self, count, name=lambda step: f"ProfilerStep#{step}"):
        """Yields each step's number, for the caller to fill it."""
        for step in range(count):
            starts = [rank.host for rank in self.ranks]
            yield step
            for rank, start in zip(self.ranks, starts):
                if self.has_gpu:
                    rank.synchronise()
                rank.host += 20
                rank.events.append(event("user_annotation", name(step), start, rank.host - start))

    def compute(self, us, name="gemm"):
        for number, rank in enumerate(self.ranks):
            rank.compute(us(number) if callable(us) else us, name)

    def meet(self, name, us, members=None, arguments=lambda rank: {}):
        """A kernel that ends on all members `us` after the last of them has started it."""
        members = members or self.everyone
        starts = [self.ranks[member].issue() for member in members]
        for member, start in zip(members, starts):
            self.ranks[member].run(name, start, max(starts) + us, **arguments(member))

    def all_reduce(self, us, members=None, elements=2**20, group="0", description="default_pg"):
        members = members or self.everyone
        self.meet(ALL_REDUCE, us, members, lambda rank: collective(
            "allreduce", members, group, elements, Process_Group_Description=description))

    def all_to_all(self, rows):
        """`rows[a][b]` of 1 KiB go from rank a to rank b, at 1 GB/s over the busiest link."""
        busiest = max(max(sum(own), sum(other[rank] for other in rows)) - own[rank]
                      for rank, own in enumerate(rows))
        self.meet(SEND_RECV, math.ceil(busiest * 1.024), None, lambda rank: collective(
            "all_to_allv", self.everyone, elements=256 * sum(rows[rank]), Rank=rank,
            In_split_size=json.dumps(rows[rank])))

    def gloo(self, us):
        """An all-reduce on Gloo's threads. Returns when it ends, without waiting for it."""
        for rank in self.ranks:
            rank.work("c10d::allreduce_", 20, "cpu_op")
        end = max(rank.host for rank in self.ranks) + us
        for rank in self.ranks:
            rank.events.append(
                event("user_annotation", "gloo:all_reduce", rank.host, end - rank.host, tid=900))
        return end

    def wait_until(self, time):
        for rank in self.ranks:
            rank.host = max(rank.host, time + 10)

    def write(self, folder):
        for number, rank in enumerate(self.ranks):
            write_kineto(folder / f"rank{number}.json", rank.events, number,
                         world_size=len(self.ranks), host_name="node")
        return folder
