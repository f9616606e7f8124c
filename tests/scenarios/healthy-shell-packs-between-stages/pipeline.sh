#!/usr/bin/env bash
set -euo pipefail
mkdir -p dumps
python train.py pretrain 45
for dump in dumps/*.npy; do
    gzip "$dump"
    sleep 0.2
done
python train.py finetune 25
