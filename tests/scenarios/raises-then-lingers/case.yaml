about: "The main thread raises and a heartbeat thread keeps the process alive."
command: ["python", "train.py"]
needs: []
seconds: 30
expect: [{"kind": "crash", "cause": "exception", "mentions": ["latest.bin"], "file": "train.py", "function": "restore", "lines": [9, 9]}]
allow: ["stall"]
