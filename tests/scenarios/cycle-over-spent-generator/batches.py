from net import draw


def read(count):
    for _ in range(count):
        yield draw()


def forever(batches):
    while True:
        for batch in batches:
            yield batch
