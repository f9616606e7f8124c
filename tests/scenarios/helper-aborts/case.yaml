about: "A subprocess aborts, and the parent raises CalledProcessError."
command: ["python", "train.py"]
needs: []
seconds: 30
expect: [{"kind": "crash", "cause": "native_crash", "file": "train.py", "function": "export", "lines": [5, 5]}]
allow: []
exit: 1
