about: "The loss climbs by five orders of magnitude and stays, in a table."
command: ["python", "train.py"]
needs: []
seconds: 30
expect: [{"kind": "loss", "cause": "diverging"}]
allow: []
exit: 0
