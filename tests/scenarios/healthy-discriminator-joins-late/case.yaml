# After https://github.com/kan-bayashi/ParallelWaveGAN/issues/226
about: Two ranks train a vocoder, whose generator loss jumps to several times its level, and stays there, once the adversarial term is added; the spectral loss stays low.
command: [torchrun, --standalone, --local-addr=127.0.0.1, --nproc-per-node=2, train.py]
needs: [torch, tqdm]
env: {OMP_NUM_THREADS: "1", GLOO_SOCKET_IFNAME: lo}
seconds: 75
expect: []
exit: 0
