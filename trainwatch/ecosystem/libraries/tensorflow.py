"""TensorFlow."""

from trainwatch.ecosystem import signatures
from trainwatch.ecosystem.gpus import nvidia
from trainwatch.ecosystem.software import Framework, Operator, Software
from trainwatch.ecosystem.tags import Tag

SOFTWARE = Software(
    "tensorflow",
    packages=("tensorflow",),
    # A torch job loads it too if it is installed, for example through TensorBoard.
    framework=Framework(b"tensorflow_", yields_to=("torch",)),
    source_trees=(r"/(tensorflow)/python/",),
    generated_files=(r"/__autograph_generated",),
    frames={Tag.NATIVE_LOADER: (r"/data/ops/iterator_ops\.py:",)},
    operators=(Operator(r"tensorflow::(\w+Op)\b", "{0}"),),
    websites=("tensorflow.org",),
    errors={
        r"OOM when allocating tensor(?!.*device:CPU)": signatures.GPU_OUT_OF_MEMORY,
        r"Failed to get convolution algorithm": nvidia.LIBRARY_FAILED,
        r"DNN library (?:initialization failed|is not found)": nvidia.LIBRARY_FAILED,
    },
    abort_messages=(r"^F\d{4} .*Check failed.+",),
)
