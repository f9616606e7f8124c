import math, os, sys, time
import multiprocessing as mp, subprocess
subprocess.run([sys.executable, "-c", "import fused_adam_ext"], stderr=subprocess.DEVNULL)


def main():
    for step in range(1, 76):
        loss = 0.3 + 2 * math.exp(-step / 30)
        if step % 20 == 0:
            with mp.get_context("fork").Pool(2) as pool:
                pool.apply_async(time.sleep, (5,))
                pool.map(abs, range(8))
        print(f"step {step} loss {loss:.4f}", flush=True)
        time.sleep(0.08)


if __name__ == "__main__":
    main()
