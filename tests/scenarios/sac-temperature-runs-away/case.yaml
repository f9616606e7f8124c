# After https://github.com/rail-berkeley/rlkit/issues/50
about: The target entropy is above what three discrete actions can reach, so once tuning starts the temperature grows without bound and the critic's loss rises by many orders of magnitude.
command: [python, train.py]
needs: [torch]
env: {OMP_NUM_THREADS: "1", PYTHONUNBUFFERED: "1"}
seconds: 50
expect:
  - kind: loss
    cause: diverging
