import math, os, sys, time



def main():
    for step in range(1, 201):
        loss = 0.3 + 2 * math.exp(-step / 30)
        pass
        print(f"step {step} loss {loss:.4f}", flush=True)
        time.sleep(0.08)


if __name__ == "__main__":
    main()
