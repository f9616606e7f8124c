"""The process that the user starts becomes rank 0, and runs the same script again for each other rank."""
import os
import socket
import subprocess
import sys

import torch.distributed as dist


def launch(devices):
    children = []
    if "LOCAL_RANK" not in os.environ:
        with socket.socket() as listener:
            listener.bind(("127.0.0.1", 0))
            port = listener.getsockname()[1]
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port), WORLD_SIZE=str(devices),
                          NODE_RANK="0", LOCAL_RANK="0")
        for local_rank in range(1, devices):
            command = [sys.executable, os.path.abspath(sys.argv[0]), *sys.argv[1:]]
            children.append(subprocess.Popen(command, env={**os.environ, "LOCAL_RANK": str(local_rank)}))
    dist.init_process_group("gloo", rank=int(os.environ["LOCAL_RANK"]), world_size=devices)
    return children


def teardown(children):
    dist.destroy_process_group()
    for child in children:
        child.wait()
