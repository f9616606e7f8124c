about: "Caught exceptions are printed with tracebacks, the last at the very end."
command: ["python", "train.py"]
needs: []
seconds: 30
expect: []
allow: []
exit: 0
