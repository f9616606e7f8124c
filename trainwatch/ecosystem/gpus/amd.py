"""AMD GPUs. trainwatch knows their error text, but cannot read their state."""

from trainwatch.ecosystem import signatures
from trainwatch.ecosystem.software import Software

SOFTWARE = Software("amd", errors={r"HIP out of memory": signatures.GPU_OUT_OF_MEMORY})
