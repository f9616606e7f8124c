import os
import subprocess
import sys
import time

from model import Model

UPDATES, PREVIEW_AT = 205, 130
COMPUTE, STEP_SECONDS = 0.06, 0.1


def improve(model):
    budget = time.thread_time() + COMPUTE
    while time.thread_time() < budget:
        loss = model.update(*model.batch(512), lr=2e-5)
    return loss


def main():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    model, previews = Model(), []
    for update in range(1, UPDATES + 1):
        ends = time.monotonic() + STEP_SECONDS
        loss = improve(model)
        print(f"update={update} global_step={update * 2048} value_loss={loss:.4f}", flush=True)
        if update == PREVIEW_AT:
            previews = [subprocess.Popen([sys.executable, "render.py", str(camera)]) for camera in range(3)]
        time.sleep(max(0, ends - time.monotonic()))
    for preview in previews:
        preview.terminate()
        preview.wait()


if __name__ == "__main__":
    main()
