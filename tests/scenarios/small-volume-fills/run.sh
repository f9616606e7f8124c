set -e
mkdir -p ckpt
mount -t tmpfs -o size=4m tmpfs ckpt
python train.py
