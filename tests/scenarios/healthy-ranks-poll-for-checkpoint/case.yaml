about: "Three ranks from a shell script. Rank 0 writes a checkpoint at a capped rate for 12 s, while the other two sleep and poll for its marker file."
command: ["bash", "run.sh"]
needs: [torch, bash]
env: {OMP_NUM_THREADS: "1", GLOO_SOCKET_IFNAME: "lo"}
seconds: 75
expect: []
exit: 0
