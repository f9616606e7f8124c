"""PaddlePaddle."""

from trainwatch.ecosystem import signatures
from trainwatch.ecosystem.software import Software

SOFTWARE = Software("paddle", errors={r"Out of memory error on GPU": signatures.GPU_OUT_OF_MEMORY})
