import mmap
import multiprocessing
import time

import numpy as np

HORIZON, OBS = 1024, 1024
UPDATE_SECONDS = 0.4


def act(block, seed):
    rng = np.random.default_rng(seed)
    rng.random(out=block, dtype=np.float32)
    block[:, -1] = block[:, :16].sum(1) - 8 + rng.normal(0, 0.3, HORIZON)


def collect(seed):
    block = np.frombuffer(mmap.mmap(-1, HORIZON * (OBS + 1) * 4), np.float32).reshape(HORIZON, OBS + 1)
    actor = multiprocessing.get_context("fork").Process(target=act, args=(block, seed))
    actor.start()
    actor.join()
    return block[:, :-1], block[:, -1]


def main():
    critic = np.zeros(OBS, np.float32)
    reward_history = []
    for update in range(1, 103):
        update_ends = time.monotonic() + UPDATE_SECONDS
        observations, rewards = collect(update)
        features = observations - 0.5
        error = features @ critic - rewards
        critic -= 0.3 * features.T @ error / HORIZON
        reward_history.append(rewards)
        print(f"update {update} | value_loss {np.mean(error**2):.4f} | mean_reward {np.mean(reward_history[-20:]):.4f}", flush=True)
        time.sleep(max(0.0, update_ends - time.monotonic()))


if __name__ == "__main__":
    main()
