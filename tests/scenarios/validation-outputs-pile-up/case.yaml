about: A Lightning-style module appends each validation batch's probability maps to a list that it never clears, so the heap is flat while it trains and climbs one stair each epoch.
command: [python, train.py]
needs: [torch, tqdm]
env: {OMP_NUM_THREADS: "1"}
seconds: 45
expect:
  - kind: memory_growth
    cause: heap
    role: main
    mentions: ["validation_outputs"]
