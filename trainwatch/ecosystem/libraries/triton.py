"""The Triton compiler for GPU kernels."""

from trainwatch.ecosystem.software import Software
from trainwatch.ecosystem.tags import Tag

SOFTWARE = Software(
    "triton",
    packages=("triton",),
    generated_files=(r"/\.triton/",),
    frames={Tag.COMPILING: (r"/triton/(?:compiler/|runtime/autotuner\.py:_bench)",)},
)
