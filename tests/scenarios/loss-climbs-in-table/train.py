import math, os, sys, time
print("iter   objective_lr   train_loss")


def main():
    for step in range(1, 171):
        loss = 0.3 + 2 * math.exp(-step / 30)
        loss *= 1.6 ** min(max(step - 40, 0), 26) * (1 + 0.1 * math.sin(step))
        print(f"{step:4d}   {0.01:12.4f}   {loss:10.3f}", flush=True)
        time.sleep(0.08)


if __name__ == "__main__":
    main()
