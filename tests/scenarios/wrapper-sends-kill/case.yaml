about: "A time budget in the wrapper sends SIGKILL; memory is plentiful."
command: ["bash", "run.sh"]
needs: []
seconds: 30
expect: [{"kind": "crash", "cause": "killed"}]
allow: []
exit: 137
