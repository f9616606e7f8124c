import multiprocessing as mp
import time

from producer import produce


def next_batch(batches):
    return batches.get()


def main():
    import torch

    from net import Classifier

    model = Classifier()
    context = mp.get_context("spawn")
    with context.Manager() as manager:
        batches = manager.Queue(4)
        context.Process(target=produce, args=(batches,), daemon=True).start()
        step = 0
        while (rows := next_batch(batches)) is not None:
            x = torch.from_numpy(rows)
            step += 1
            print({"loss": round(model.fit_batch(x, x[:, :4].argmax(1)), 4), "step": step}, flush=True)
            time.sleep(0.1)


if __name__ == "__main__":
    main()
