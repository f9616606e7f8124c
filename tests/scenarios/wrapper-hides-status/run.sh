python train.py 2>&1 | tee train.out
echo "job finished"
