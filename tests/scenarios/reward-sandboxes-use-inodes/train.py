import tempfile
import time
from pathlib import Path

import numpy as np
from tqdm import trange

CANDIDATES = 8
STEP_SECONDS = 0.1


def reward(tokens):
    folder = Path(tempfile.mkdtemp(prefix="candidate-"))
    (folder / "answer.txt").write_text(" ".join(map(str, tokens)))
    (folder / "stderr.txt").touch()
    (folder / "done").touch()
    answer = [int(word) for word in (folder / "answer.txt").read_text().split()]
    return np.mean([token == place % 10 for place, token in enumerate(answer)])


def main():
    rng = np.random.default_rng(0)
    logits = np.zeros((20, 10))
    bar = trange(410, desc="policy", ncols=90)
    for _ in bar:
        step_ends = time.monotonic() + STEP_SECONDS
        samples = (logits + rng.gumbel(size=(CANDIDATES, 20, 10))).argmax(-1)
        rewards = np.array([reward(tokens) for tokens in samples])
        logits += 0.5 * np.einsum("c,cpt->pt", rewards - rewards.mean(), np.eye(10)[samples])
        bar.set_postfix(reward=f"{rewards.mean():.3f}", refresh=False)
        time.sleep(max(0.0, step_ends - time.monotonic()))


if __name__ == "__main__":
    main()
