# After https://github.com/ai2cm/ace/issues/398
about: Training ends, but the tracker's exit handler counts a file that was saved twice as still pending and prints its upload spinner for ever.
command: [python, train.py]
needs: [torch]
env: {OMP_NUM_THREADS: "1"}
seconds: 45
expect:
  - kind: stall
    cause: exit_hang
    role: main
    file: tracker.py
    function: finish
    lines: [29, 32]
