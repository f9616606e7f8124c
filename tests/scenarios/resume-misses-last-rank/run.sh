#!/usr/bin/env bash
set -u
export WORLD_SIZE=3 MASTER_ADDR=127.0.0.1
MASTER_PORT=$(python -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
export MASTER_PORT
mkdir -p logs

pids=()
for rank in $(seq 0 $((WORLD_SIZE - 1))); do
    if [ "$rank" -eq 0 ]; then
        RANK=$rank LOCAL_RANK=$rank python train.py &
    else
        RANK=$rank LOCAL_RANK=$rank python train.py > "logs/rank$rank.log" 2>&1 &
    fi
    pids+=($!)
done
(IFS=$'\n'; printf '%s' "${pids[*]}") > ranks.pid

snapshot() {
    until [ -e checkpoints/step-100.pt ]; do sleep 0.2; done
    kill -STOP $(cat ranks.pid)
    cp -r checkpoints snapshot
    while read -r pid; do
        kill -CONT "$pid"
    done < ranks.pid
}
snapshot &

status=0
for pid in "${pids[@]}"; do
    wait "$pid" || status=$?
done
exit $status
