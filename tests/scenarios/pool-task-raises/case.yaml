about: "A pool task raises and the parent re-raises it."
command: ["python", "train.py"]
needs: []
seconds: 30
expect: [{"kind": "crash", "cause": "exception", "mentions": ["ZeroDivisionError"], "file": "train.py", "function": "weight", "lines": [5, 5]}]
allow: []
exit: 1
