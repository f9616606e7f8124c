about: "The loss turns NaN at step 31, shown only in a JSON lines file."
command: ["python", "train.py"]
needs: ["numpy"]
seconds: 30
expect: [{"kind": "loss", "cause": "non_finite"}]
allow: []
exit: 0
