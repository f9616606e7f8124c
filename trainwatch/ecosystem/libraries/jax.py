"""JAX, and the XLA runtime that it shares with TensorFlow."""

from trainwatch.ecosystem import signatures
from trainwatch.ecosystem.software import Framework, Software
from trainwatch.ecosystem.tags import Tag

SOFTWARE = Software(
    "jax",
    packages=("jax", "jaxlib"),
    framework=Framework(b"/jaxlib/", yields_to=("torch", "tensorflow")),
    source_trees=(r"/(jax)/_src/",),
    frames={Tag.COMPILING: (r"/jax/_src/compiler\.py:",)},
    errors={r"RESOURCE_EXHAUSTED: (?:Out of memory|.*allocat)": signatures.GPU_OUT_OF_MEMORY},
)
