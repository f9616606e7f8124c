import math, os, sys, time
import subprocess

def export():
    os.abort()

if sys.argv[1:]:
    export()


def main():
    for step in range(1, 41):
        loss = 0.3 + 2 * math.exp(-step / 30)
        if step == 25:
            subprocess.run([sys.executable, __file__, "export"], check=True)
        print(f"step {step} loss {loss:.4f}", flush=True)
        time.sleep(0.08)


if __name__ == "__main__":
    main()
