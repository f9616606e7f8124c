about: The reward function makes a temporary folder with three tiny files for every candidate and leaves it; the scratch volume has nearly all its bytes free but is running out of inodes.
command: [unshare, -rm, sh, -c, "mkdir -p scratch && mount -t tmpfs -o size=2g,nr_inodes=15000 scratch scratch && TMPDIR=$PWD/scratch exec python train.py"]
needs: [numpy, tqdm, unshare]
env: {OMP_NUM_THREADS: "1", OPENBLAS_NUM_THREADS: "1"}
seconds: 45
expect:
  - kind: resource
    cause: disk
    mentions: ["scratch", "inode"]
