about: "Descriptors run out, and the error only says that a shard is unreadable."
command: ["python", "train.py"]
needs: []
seconds: 30
expect: [{"kind": "crash", "cause": "fd_limit", "file": "train.py", "function": "load", "lines": [10, 10]}]
allow: ["resource"]
exit: 1
