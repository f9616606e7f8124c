#!/usr/bin/env bash
set -euo pipefail
python -u train.py 2>&1 | tee train.log
echo "job complete"
