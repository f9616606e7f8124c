import json
import random
import sys

rng = random.Random(int(sys.argv[1]))
terrain = rng.randbytes(4096) * 2560

for line in sys.stdin:
    action = json.loads(line)
    start = rng.randrange(len(terrain) - 8)
    observation = [height / 255 for height in terrain[start : start + 8]]
    print(json.dumps([observation, 1 - abs(action - 0.5)]), flush=True)
