"""One file or folder for each kind of incident in model/kinds.py. protocol.py says what a detector is.

`<kind>.py`, or `<kind>/detector.py`, has a function `create(inputs)` that returns the kind's detectors. In a folder,
`rule.py` says when a symptom has lasted long enough, and `explain.py` writes the incident.
"""
