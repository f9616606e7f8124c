# After https://github.com/open-mmlab/mmrotate/issues/210
about: The terminal closes; torchrun handles SIGHUP in spite of nohup, ends both healthy ranks and exits with a traceback of its own.
command: [sh, session.sh]
needs: [torch]
env: {OMP_NUM_THREADS: "1"}
seconds: 60
exit: 1
expect:
  - kind: crash
    cause: killed
    mentions: ["SIGHUP"]
