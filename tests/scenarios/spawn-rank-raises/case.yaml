about: "Rank 1 of an mp.spawn job raises, while rank 0 is in an all-reduce."
command: ["python", "train.py"]
needs: ["torch"]
seconds: 30
expect: [{"kind": "crash", "cause": "exception", "rank": 1, "mentions": ["shapes"], "file": "train.py", "function": "project", "lines": [7, 7]}]
allow: []
exit: 1
