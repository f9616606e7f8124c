import math, os, sys, time



def main():
    for step in range(1, 91):
        loss = 0.3 + 2 * math.exp(-step / 30)
        loss = {20: math.inf, 45: 900.0, 46: 14.0}.get(step, loss)
        if step == 20:
            print("Gradient overflow. Skipping step, reducing loss scale to 32768.0")
        if step % 10 == 0:
            print("val: auc_rare=nan best_loss=inf")
        print(f"step {step} loss {loss:.4f}", flush=True)
        time.sleep(0.08)


if __name__ == "__main__":
    main()
