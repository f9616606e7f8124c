import lzma
import signal
import subprocess
import threading
import time

import numpy as np

from linear import Regressor

ROWS = 512


def heartbeat():
    began = time.time()
    while True:
        time.sleep(2)
        print(f"alive, up {time.time() - began:.0f}s", flush=True)


def checkpoint(model, reader, loss, best):
    reader.send_signal(signal.SIGSTOP)  # leave the disk to the checkpoint
    if loss >= best:
        return best
    np.save("best.npy", model.weights)
    reader.send_signal(signal.SIGCONT)
    return loss


def main():
    block = np.random.randn(ROWS, 16).tobytes()
    with lzma.open("rows.xz", "wb", preset=0) as out:
        for _ in range(400):
            out.write(block)
    threading.Thread(target=heartbeat, daemon=True).start()
    reader = subprocess.Popen(["xz", "-dc", "rows.xz"], stdout=subprocess.PIPE)
    model, best, step = Regressor(), 0.0, 0
    while raw := reader.stdout.read(len(block)):
        x = np.frombuffer(raw).reshape(ROWS, 16)
        loss = model.update(x, x.sum(1) + np.random.randn(ROWS))
        step += 1
        print(f"step {step} loss {loss:.4f}", flush=True)
        if step % 50 == 0:
            best = checkpoint(model, reader, loss, best)
        time.sleep(0.1)


main()
