"""Copies a recording into the tests, without the paths and names of the machine that made it."""

import gzip
import os
import sys
from pathlib import Path


def names_of_this_machine() -> dict[str, str]:
    """Returns what stands in for this machine's name and the user's home, as they appear in JSON."""
    host = os.uname().nodename
    return {f'"{host}"': '"host"', f'"{host}-': '"host-', f'"{Path.home()}"': '"/home/user"'}


def stand_ins_for(home: Path) -> dict[str, str]:
    """Returns what stands in for each path and name in a scenario that has run in `home`."""
    places = {f"{home}/job": "/job", str(home): "/scratch", str(home.parent): "/scratch", sys.prefix: "/env"}
    clone = Path(__file__).resolve().parent.parent
    return places | {sys.base_prefix: "/python", str(clone): "/trainwatch"} | names_of_this_machine()


def scrubbed(path: Path, stand_ins: dict[str, str]) -> bytes:
    """Returns the file's bytes, unpacked, with the texts replaced in the order given."""
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    for private, stand_in in stand_ins.items():
        data = data.replace(os.fsencode(private), stand_in.encode())
    return data


def copy_scrubbed(source: Path, target: Path, stand_ins: dict[str, str]) -> None:
    target.mkdir(parents=True)
    (target / "journal.jsonl").write_bytes(scrubbed(source / "journal.jsonl", stand_ins))
    samples = b"".join(scrubbed(path, stand_ins) for path in sorted(source.glob("samples-*")))
    (target / "samples-000001.jsonl.gz").write_bytes(gzip.compress(samples, mtime=0))
