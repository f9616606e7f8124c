about: "NumPy checkpoints fill a private tmpfs; the error does not say so."
command: ["unshare", "-rm", "bash", "run.sh"]
needs: ["numpy", "unshare"]
seconds: 30
expect: [{"kind": "crash", "cause": "disk_full", "file": "train.py", "function": "save", "lines": [5, 5]}]
allow: ["resource"]
exit: 1
