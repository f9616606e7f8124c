#!/bin/sh
set -eu
mkdir -p shards
for number in $(seq -w 0 79); do
    if [ "$number" = 23 ]; then
        mkfifo "shards/part-$number.bin"
    else
        head -c 10240 /dev/urandom > "shards/part-$number.bin"
    fi
done
