#!/usr/bin/env bash
set -eu
mkfifo train.pipe
seq 1 720 > train.pipe &
python train.py train.pipe
