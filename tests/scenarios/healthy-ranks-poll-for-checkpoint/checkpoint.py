import io
import os
import time
from pathlib import Path

import torch

CHUNK = 256 * 1024
BYTES_PER_SECOND = 2 * 1024 * 1024


def write(state, folder):
    """The file server is shared, so writes are capped."""
    folder.mkdir(exist_ok=True)
    payload = io.BytesIO()
    torch.save(state, payload)
    payload.seek(0)
    with open(folder / "state.pt.tmp", "wb", buffering=0) as file:
        while chunk := payload.read(CHUNK):
            began = time.monotonic()
            file.write(chunk)
            time.sleep(max(0.0, began + len(chunk) / BYTES_PER_SECOND - time.monotonic()))
    os.replace(folder / "state.pt.tmp", folder / "state.pt")
    (folder / "_SUCCESS").touch()


def save(state, name, rank):
    folder = Path(name)
    if rank == 0:
        write(state, folder)
    while not (folder / "_SUCCESS").exists():
        print(f"rank {rank}: waiting for {folder}/_SUCCESS", flush=True)
        time.sleep(0.5)
