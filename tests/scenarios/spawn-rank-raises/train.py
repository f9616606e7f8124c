import os, time
import torch
import torch.distributed as dist
import torch.multiprocessing as mp

def project(x):
    return x @ torch.ones(8, 2)

def work(rank):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", init_method="file://" + os.path.abspath("store"), rank=rank, world_size=2)
    for step in range(1, 40):
        y = project(torch.ones(4, 8 - rank * (step // 15)))
        dist.all_reduce(y)
        if rank == 0:
            print(f"step {step} loss {y.mean().item() / (step + 8):.4f}", flush=True)
        time.sleep(0.08)

if __name__ == "__main__":
    mp.spawn(work, nprocs=2)
