import random
import time


def average_precision(query, label, gallery):
    by_distance = [[] for _ in range(49)]
    for code, other in gallery:
        distance = 0
        for bit in range(48):
            distance += (query >> bit & 1) != (code >> bit & 1)
        by_distance[distance].append(other)
    rank = hits = total = 0
    for group in by_distance:
        for other in group:
            rank += 1
            if other == label:
                hits += 1
                total += hits / rank
    return total / max(1, hits)


def evaluate(time_limit=20):
    gallery = [(random.getrandbits(48), random.randrange(8)) for _ in range(20_000)]
    scores, ends = [], time.monotonic() + time_limit
    for number, (code, label) in enumerate(gallery[:5000], 1):
        scores.append(average_precision(code, label, gallery))
        if number % 5 == 0:
            print(f"query {number}/5000  mAP {sum(scores) / number:.4f}", flush=True)
        if time.monotonic() > ends:
            break
    return sum(scores) / len(scores)
