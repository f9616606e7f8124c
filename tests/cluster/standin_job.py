"""A job of two ranks that does not import torch. It has the faults of distributed_job.py, and rank 1 is at fault."""

import multiprocessing
import os
import signal
import time

import distributed_c10d as dist

STEP_S = 0.1
WORKER_OUTLIVES_RANK_S = 5  # A DataLoader's worker takes up to this long to notice that its parent has died.


def fault():
    try:
        with open("fault") as file:
            return file.read()
    except FileNotFoundError:
        return ""


def idle_worker():
    multiprocessing.parent_process().join()
    time.sleep(WORKER_OUTLIVES_RANK_S)


def backward(rank):
    is_slow = fault() == "slow everywhere" or (rank == 1 and fault() == "straggler")
    time.sleep(2 * STEP_S if is_slow else STEP_S)
    is_stuck = rank == 1 and fault() == "stuck rank"
    while is_stuck:
        pass


def validate():
    total = 0
    for number in range(10**9):
        total += number
        if number % 1000 == 0 and fault() != "validation":
            return


def fail_on_request():
    if fault() == "killed rank":
        os.remove("fault")
        os.kill(os.getpid(), signal.SIGKILL)
    if fault() == "exception":
        os.remove("fault")
        raise ValueError("bad batch")  # raises


def main():
    rank = int(os.environ["RANK"])
    if rank == 1 and "START_METHOD" in os.environ:
        multiprocessing.get_context(os.environ["START_METHOD"]).Process(target=idle_worker, daemon=True).start()
    peer = dist.connect(rank)
    for step in range(10**6):
        backward(rank)
        is_over = dist.all_reduce(peer, os.path.exists("enough"))
        if is_over:
            break
        # No probe counts the steps here, so both ranks print them. The tests look for the word "step".
        # It is written in one piece, since the ranks share their stdout.
        os.write(1, f"{'step' if rank == 0 else 'iter'} {step} loss 0.5\n".encode())
        if rank == 0:
            validate()
        else:
            fail_on_request()
        if rank == 1 and fault() == "skipped collective":
            continue
        dist.barrier(peer)


if __name__ == "__main__":
    main()
