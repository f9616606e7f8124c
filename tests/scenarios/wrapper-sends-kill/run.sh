python train.py &
pid=$!
sleep 4
kill -9 $pid
wait $pid
