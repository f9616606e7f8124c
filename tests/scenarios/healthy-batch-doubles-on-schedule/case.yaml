# After https://github.com/Adamdad/ConsistentTeacher/issues/48
about: Two ranks run the same number of iterations in each epoch, but the second announces a doubled batch, so each iteration takes twice as long.
command: [torchrun, --standalone, --local-addr=127.0.0.1, --nproc-per-node=2, train.py]
needs: [torch]
env: {OMP_NUM_THREADS: "1", GLOO_SOCKET_IFNAME: lo}
seconds: 75
expect: []
exit: 0
