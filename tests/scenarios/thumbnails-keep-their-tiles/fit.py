import time

import numpy as np

BANDS, SIDE = 6, 180
STEP_SECONDS = 0.1

rng = np.random.default_rng(3)
elevation = rng.random((9000, 9000), dtype=np.float32)
previews = {}


def read_tile():
    top, left = rng.integers(9000 - SIDE, size=2)
    tile = rng.random((SIDE, SIDE, BANDS), dtype=np.float32)
    tile[..., 0] = elevation[top : top + SIDE, left : left + SIDE]
    return tile


def main():
    weights = np.zeros(BANDS, np.float32)
    for step in range(1, 411):
        step_ends = time.monotonic() + STEP_SECONDS
        tile = read_tile()
        pixels = tile.reshape(-1, BANDS)[::8] - 0.5
        water = pixels[:, 0] + 0.4 * pixels[:, 3] < rng.normal(0, 0.1, len(pixels))
        p = 1 / (1 + np.exp(-pixels @ weights))
        weights -= pixels.T @ (p - water) / len(p)
        loss = -np.log(np.where(water, p, 1 - p)).mean()
        previews[step] = (float(loss), tile[:8, :8, :3])
        print(f"\rtile {step}/410  loss {loss:.4f}", end="", flush=True)
        time.sleep(max(0.0, step_ends - time.monotonic()))
    worst = sorted(previews.values(), key=lambda item: -item[0])[:16]
    np.save("report.npy", np.stack([crop for _, crop in worst]))
    print()


if __name__ == "__main__":
    main()
