about: "The job probes an optional module in a subprocess and ends its own pools."
command: ["python", "train.py"]
needs: []
seconds: 30
expect: []
allow: []
exit: 0
