about: "One overflow, one spike, and a validation metric that is always NaN."
command: ["python", "train.py"]
needs: []
seconds: 30
expect: []
allow: []
exit: 0
