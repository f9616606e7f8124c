"""A DDP job. A test makes its last rank go wrong by writing a fault's name into the file `fault`.

It is started by a launcher, or with `--fork`, which imports torch only once for two ranks and so is much cheaper.
"""

import os
import signal
import sys
import time

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

STEP_S = 0.1


def fault():
    try:
        with open("fault") as file:
            return file.read()
    except FileNotFoundError:
        return ""


class Samples(torch.utils.data.Dataset):
    def __init__(self, is_last):
        self.is_last = is_last

    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        is_stuck = self.is_last and fault() == "stuck worker"
        while is_stuck:  # stuck
            pass
        return torch.ones(4)


def augment(batch, is_last):
    time.sleep(2 * STEP_S if fault() == "slow everywhere" or (is_last and fault() == "straggler") else STEP_S)  # slow
    return batch


def validate():
    total = 0
    for number in range(10**9):
        total += number
        if number % 1000 == 0 and fault() != "validation":
            return


def main(**group):
    dist.init_process_group("gloo", **group)
    rank, is_last = dist.get_rank(), dist.get_rank() == dist.get_world_size() - 1
    model = DistributedDataParallel(torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step, batch in enumerate(torch.utils.data.DataLoader(Samples(is_last), num_workers=int(is_last))):
        loss = model(augment(batch, is_last)).square().mean()
        optimizer.zero_grad()
        loss.backward()  # next step
        optimizer.step()
        if rank == 0:
            print(f"step {step} loss {loss.item():.4f}", flush=True)
            validate()
        if is_last and fault() == "killed rank":
            os.remove("fault")
            os.kill(os.getpid(), signal.SIGKILL)
        if is_last and fault() == "exception":
            os.remove("fault")
            raise ValueError("bad batch")  # raises
        if is_last and fault() == "skipped collective":
            continue
        is_over = torch.tensor(os.path.exists("enough") * 1)
        dist.barrier()
        dist.broadcast(is_over, 0)
        if is_over:
            break
    # In a normal exit a gloo thread may still want the GIL, and torch then sometimes hangs or aborts.
    os._exit(0)


def fork_two_ranks():
    import torch._dynamo  # The optimizer would import this in each rank.

    group = {"init_method": f"file://{os.path.abspath('rendezvous')}", "world_size": 2}
    fork = torch.multiprocessing.get_context("fork")
    ranks = [fork.Process(target=main, kwargs={"rank": rank, **group}) for rank in range(2)]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join()


if __name__ == "__main__":
    torch.multiprocessing.set_start_method("fork")
    if "--fork" in sys.argv:
        fork_two_ranks()
    else:
        if "RANK" not in os.environ:
            os.environ.update(RANK=os.environ["SLURM_PROCID"], WORLD_SIZE=os.environ["SLURM_NTASKS"])
        main()
