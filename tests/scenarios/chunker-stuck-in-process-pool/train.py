import time
from concurrent.futures import ProcessPoolExecutor, as_completed

import numpy as np
from tqdm import trange

from chunks import embed_chunks
from linear import Regressor


def document(index):
    words = [f"term{(index * 31 + i * i) % 997}" for i in range(80)]
    if index == 202:
        words[40] = "data:image/png;base64," + "iVBORw0KGgo" * 12
    return " ".join(words)


if __name__ == "__main__":
    model = Regressor()
    with ProcessPoolExecutor(3) as pool:
        for step in trange(500, unit="batch"):
            jobs = [pool.submit(embed_chunks, document(4 * step + i)) for i in range(4)]
            x = np.stack([job.result() for job in as_completed(jobs)])
            model.update(x, x[:, 0])
            time.sleep(0.1)
