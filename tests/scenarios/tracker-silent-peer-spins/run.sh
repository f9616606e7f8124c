#!/usr/bin/env bash
set -eu
gcc -O2 -shared -fPIC -o env/site-packages/hostccl/libhostccl.so native/ccl.c
python tracking_server.py tracker.port &
server=$!
trap 'kill $server' EXIT
until [ -s tracker.port ]; do sleep 0.1; done
torchrun --standalone --local-addr=127.0.0.1 --nproc-per-node=2 train.py
