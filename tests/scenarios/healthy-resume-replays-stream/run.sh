set -e
python train.py --max-steps 110
python train.py --max-steps 170 --resume checkpoint-110.pt
