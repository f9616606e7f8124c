"""Measure what trainwatch costs under the default preset. Run nothing else meanwhile."""

import argparse

from benchmarks import beside, in_the_way, long_runs, tensors, verdicts
from benchmarks.tools import TOOLS

PARTS = {
    "inside": in_the_way.inside,
    "tensors": tensors.tensors,
    "start": in_the_way.start,
    "output": in_the_way.output,
    "watching": beside.watching,
    "gpus": beside.gpus,
    "scaling": beside.scaling,
    "replay": long_runs.replay,
    "month": long_runs.month,
    "verdicts": verdicts.verdicts,
    "hour": beside.hour,
}

parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (default: all)")
parser.add_argument("--alone", action="store_true", help="leave out psrecord, W&B and TraceML")
arguments = parser.parse_args()
if unknown := set(arguments.parts) - set(PARTS):
    parser.error(f"there is no part {', '.join(unknown)}. Choose from {', '.join(PARTS)}")
for part in arguments.parts or PARTS:
    print(part, flush=True)
    for figure in PARTS[part](TOOLS[:1] if arguments.alone else TOOLS):
        print(f"  {figure}", flush=True)
