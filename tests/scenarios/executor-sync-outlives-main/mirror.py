import shutil
import time
from pathlib import Path


def mirror(source, target):
    Path(target).mkdir(exist_ok=True)
    copied = set()
    while True:
        for path in set(Path(source).glob("*.npy")) - copied:
            shutil.copy(path, target)
            copied.add(path)
        time.sleep(1)
