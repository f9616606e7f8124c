"""Starts the probe in a Python that has this folder on PYTHONPATH, and then the sitecustomize that this one hides.

The syntax is that of Python 2.7 and 3.6.
"""

import sys

if __name__ == "sitecustomize":
    __import__("trainwatch_probe")  # This takes the folder off sys.path.
    this_module = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if "sitecustomize" not in str(error):
            raise  # The other file has an error, which Python reports as it would without the probe.
    finally:
        sys.modules.setdefault("sitecustomize", this_module)
