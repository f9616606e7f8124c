about: "After training, each of three ranks embeds its own share of a catalogue and exits. Rank 0, the only one that prints, is gone 13 s before rank 2."
command: ["torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=3", "train.py"]
needs: [torch, numpy]
env: {OMP_NUM_THREADS: "1", GLOO_SOCKET_IFNAME: "lo"}
seconds: 75
expect: []
exit: 0
