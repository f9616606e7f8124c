"""oneDNN, which runs the CPU kernels of several frameworks."""

from trainwatch.ecosystem.software import Operator, Software

SOFTWARE = Software(
    "onednn",
    operators=(
        Operator(
            r"dnnl::impl::.*?((?:de)?convolution|inner_product|matmul|pooling|softmax|rnn|gemm)",
            "oneDNN's {0}",
            is_backend=True,
        ),
    ),
)
