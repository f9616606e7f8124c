about: "A feeder thread raises, and the main thread then times out on its queue."
command: ["python", "train.py"]
needs: []
seconds: 30
expect: [{"kind": "crash", "cause": "exception", "mentions": ["could not convert"], "file": "train.py", "function": "feed", "lines": [7, 7]}]
allow: []
exit: 1
