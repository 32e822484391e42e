"""mpi_rank.py SHAPE WORK: an MPI job that marks nothing, with a Planter between its steps.

With WORK `arithmetic`, a rank does a fixed amount of it. On a shared host two such runs can differ
by 30%, and their cores too, which hides the true gain. With `timed`, it computes for a set time
that varies by 3%, as on cores of equal speed.
"""

import random
import sys

import numpy
from mpi4py import MPI
from planter import Planter, spin

WORLD = MPI.COMM_WORLD
LEFT, RIGHT = (WORLD.rank - 1) % WORLD.size, (WORLD.rank + 1) % WORLD.size
FIELD = numpy.linspace(0, 1, 10_000)
ROUND_S = 120e-6
SENT, RECEIVED = numpy.ones(4096), numpy.empty(4096)


def compute(rounds: int) -> None:
    if sys.argv[2] == "timed":
        spin(rounds * ROUND_S * random.lognormvariate(0, 0.03))
        return
    for _ in range(rounds):
        numpy.sin(FIELD)


def all_reduce() -> None:
    compute(120)
    WORLD.Allreduce(SENT, RECEIVED)


def buckets() -> None:
    requests = []
    for bucket in numpy.split(RECEIVED, 4):
        compute(30)
        requests.append(WORLD.Iallreduce(SENT[:len(bucket)], bucket))
    MPI.Request.Waitall(requests)


def halo() -> None:
    compute(120)
    WORLD.Sendrecv(SENT, RIGHT, recvbuf=RECEIVED, source=LEFT)
    WORLD.Sendrecv(SENT, LEFT, recvbuf=RECEIVED, source=RIGHT)


def solver() -> None:
    halves = numpy.split(RECEIVED, 2)
    requests = [WORLD.Irecv(half, peer) for half, peer in zip(halves, (LEFT, RIGHT))]
    requests += [WORLD.Isend(SENT[:len(halves[0])], peer) for peer in (LEFT, RIGHT)]
    compute(80)
    MPI.Request.Waitall(requests)
    compute(40)
    WORLD.Allreduce(SENT[:1], RECEIVED[:1])


def rooted() -> None:
    WORLD.Bcast(SENT)
    compute(120)
    WORLD.Reduce(SENT, RECEIVED)


def transpose() -> None:
    compute(70)
    WORLD.Alltoall(SENT, RECEIVED)
    compute(50)
    WORLD.Alltoall(SENT[:1024], RECEIVED[:1024])


def main() -> None:
    planter = Planter(WORLD.rank, sys.exit)
    step = globals()[sys.argv[1]]
    while True:
        step()
        planter.after_step()


if __name__ == "__main__":
    main()
