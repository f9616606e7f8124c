"""The compilers for C, C++ and Rust, and the C++ runtime."""

from trainwatch.ecosystem import signatures
from trainwatch.ecosystem.software import Software
from trainwatch.ecosystem.tags import ErrorTopic

SOFTWARE = Software(
    "compilers",
    compilers=(r"cc1(?:plus)?", r"g?cc", r"[gc]\+\+", r"clang.*", r"ld(?:\.\w+)?", "as", "ninja", "rustc"),
    errors={r"std::bad_alloc": signatures.ALLOCATION_FAILED},
    error_topics={ErrorTopic.HOST_MEMORY: ("bad_alloc",)},
    abort_messages=(r"what\(\): +(.+)", r"^LLVM ERROR: .+"),
)
