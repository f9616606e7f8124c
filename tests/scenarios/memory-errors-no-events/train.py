from tqdm import trange

import card
from model import Model


def main():
    model = Model()
    bar = trange(4000, desc="fit", ascii=True)
    for _ in bar:
        loss = model.update(*model.batch())
        card.synchronize()
        bar.set_postfix(loss=f"{loss:.3f}", refresh=False)


if __name__ == "__main__":
    main()
