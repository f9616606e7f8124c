# Plays the user's login session.
nohup torchrun --standalone --nproc_per_node=2 train.py &
job=$!
while [ ! -e epoch_2.pth ] && kill -0 "$job" 2>/dev/null; do sleep 1; done
sleep 2
kill -HUP "$job"
wait "$job"
