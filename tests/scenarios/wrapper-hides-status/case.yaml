about: "The script raises under tee, and its wrapper exits 0."
command: ["bash", "run.sh"]
needs: []
seconds: 30
expect: [{"kind": "crash", "cause": "exception", "mentions": ["KeyError"], "file": "train.py", "function": "label", "lines": [4, 4]}]
allow: []
exit: 0
