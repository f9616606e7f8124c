import random
import threading


def signature(document, permutations):
    return tuple(min((a * token + b) % 2147483647 for token in document) for a, b in permutations)


def count_duplicates(documents, report):
    rng = random.Random(0)
    permutations = [(rng.randrange(1, 2**31), rng.randrange(2**31)) for _ in range(64)]
    buckets = [0] * 4096
    for _ in range(documents):
        document = [rng.randrange(50000) for _ in range(400)]
        buckets[hash(signature(document, permutations)) % len(buckets)] += 1
    with open(report, "w") as file:
        file.write(f"largest bucket: {max(buckets)}\n")


def start_audit(documents, report):
    threading.Thread(target=count_duplicates, args=(documents, report), daemon=True).start()
