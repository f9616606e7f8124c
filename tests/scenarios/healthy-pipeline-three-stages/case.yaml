about: "Three pipeline stages pass activations and gradients by send and recv. The middle one is always the heaviest, the others mostly wait in different calls, and only the last prints."
command: ["torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=3", "train.py"]
needs: [torch]
env: {OMP_NUM_THREADS: "1", GLOO_SOCKET_IFNAME: "lo"}
seconds: 75
expect: []
exit: 0
