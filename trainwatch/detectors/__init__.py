"""One file or folder for each kind of incident in model/kinds.py. protocol.py says what a detector is.

`<kind>.py`, or `<kind>/detector.py`, has a function `create(inputs)` that returns the kind's detectors. Each folder's
`detector.py` says what is reported, when it stays quiet, and which settings apply. `growth/` is no kind: it has the
rule and the forecast that `memory_growth` and `resource` share.
"""
