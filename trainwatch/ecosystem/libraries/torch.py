"""PyTorch, with its DataLoader, its compiler and torch.distributed. Its launcher is in launchers/torchrun.py."""

from collections.abc import Mapping

from trainwatch.ecosystem import signatures
from trainwatch.ecosystem.gpus import nvidia
from trainwatch.ecosystem.signatures import Priority, Signature
from trainwatch.ecosystem.software import NAME, Container, Framework, Operator, Software, openmp
from trainwatch.ecosystem.system import linux
from trainwatch.ecosystem.tags import ErrorTopic, LineTag, Tag

PROCESS_NAME_PREFIX = "pt_"  # It renames its processes and threads, as in pt_main_thread.
DEVICE_THREAD_PREFIX = "pt_autograd_"  # Such a thread runs the backward passes of one GPU.
SHARED_TENSOR_PREFIX = "/dev/shm/torch_"

# These are parts of the advice for incidents that no error text explains.
DROP_THE_GRAPH = "Store .item() or .detach() instead."
TRACE_GPU_MEMORY = (
    "Turn on torch.cuda.memory._record_memory_history() for a few steps, and compare two memory snapshots."
)
PROFILE_KERNELS = "torch.profiler shows which kernels take the time."

# When a worker or a replica fails, the parent raises an error that quotes the original traceback.
QUOTING_ERROR = r"Caught \w+ in (?:DataLoader worker process (\d{1,4})|replica|pin memory)"
QUOTED_TRACEBACK_HEADER = "Original Traceback"
LOADER_WORKER_IN_ERROR = "DataLoader worker"
PID_IN_ERROR = r"\(pid(?:\(s\))?:? (\d{1,9})"

# torch.multiprocessing.spawn() prints the first before a rank's traceback, and the second if the rank printed none.
SPAWNED_RANK_HEADER = r"Process (\d{1,6}) terminated with the"
SPAWNED_RANK_IN_ERROR = r"process (\d{1,4}) terminated with"

# These are the parts of the message about a collective that timed out.
REPORTING_RANK = r"\[Rank (\d{1,6})\]"
TIMED_OUT_OPERATION = r"OpType=_?(\w+)"
TIMEOUT_MS = r"Timeout\(ms\)=(\d{1,12})|(\d{1,12}) ?ms"
MISSING_RANK = r"Ranks? (\d{1,6}) failed to pass"

_COLLECTIVES_DIFFER = Signature(
    "exception",
    "Make every rank call the same collectives in the same order, on tensors of the same shape. Look for one that only"
    " some ranks call, such as a logged value that is synced on rank 0 alone.",
    Priority.MISTAKE,
    means="the ranks called different collectives. The rank that noticed need not be the one that went wrong",
)
_COLLECTIVE_TIMEOUT = Signature(
    "unknown",
    "Look for a rank that did not arrive: one that skips a collective, runs out of batches sooner, or is stuck"
    " loading or saving. `trainwatch run` records its stack before the timeout. If all ranks arrived, check the"
    " network.",
    Priority.COLLECTIVE_TIMEOUT,
    "timeout",
    alone=True,
    is_about_peer=True,
)

_STORE_TIMEOUT = _COLLECTIVE_TIMEOUT._replace(
    advice="Look for a rank that had not got this far: one that failed, never started, or was still loading or "
    "preparing data. If that work is meant to take so long, give init_process_group a longer timeout. Otherwise check "
    "MASTER_ADDR, MASTER_PORT and the firewall.",
    alone=False,
    means="a rank timed out while it waited for the others to connect",
)
# torch's monitor prints these on any rank, also on the one that the others wait for.
_WATCHDOG_STUCK = _COLLECTIVE_TIMEOUT._replace(
    advice="A call into CUDA did not return, or a thread held the GIL. This rank may only have waited for another. "
    "Look for an Xid in dmesg on each node, and for the rank whose stack differs from the others'.",
    means="the job hung until torch's monitor found NCCL's watchdog stuck",
    sure=False,
)
_ENDED_BY_MONITOR = _COLLECTIVE_TIMEOUT._replace(
    priority=Priority.LAST_RESORT, means="torch ended a rank after a collective had timed out or failed", sure=False
)


def dump_prefixes(environment: Mapping[str, str]) -> list[str]:
    """Returns how the paths of the flight recorder's dumps may start. The default has changed between versions."""
    if chosen := environment.get("TORCH_FR_DUMP_TEMP_FILE") or environment.get("TORCH_NCCL_DEBUG_INFO_TEMP_FILE"):
        return [chosen]
    in_home = f"{environment.get('HOME', '/tmp')}/.cache"
    caches = dict.fromkeys([environment.get("XDG_CACHE_HOME", in_home), in_home])
    latest = [f"{cache}/torch/comm_lib_trace_rank_" for cache in caches]
    return [*latest, f"{in_home}/torch/nccl_trace_rank_", "/tmp/nccl_trace_rank_"]


SOFTWARE = Software(
    "torch",
    packages=("torch", "torchvision", "torchaudio"),
    framework=Framework(b"/libtorch"),
    source_trees=(
        r"/(torch)/(?:nn|autograd|optim|utils|distributed|cuda|multiprocessing|amp|jit|fx|_\w+|serialization\.py"
        r"|functional\.py)(?:/|\.py$|$)",
    ),
    generated_files=(r"/torchinductor_",),
    frames={
        Tag.COLLECTIVE | Tag.NAMES_COLLECTIVE: (r"/distributed_c10d\.py:",),
        # A distributed checkpoint writes files. Where it waits for other ranks, it does so in distributed_c10d.py.
        Tag.MODEL_WRAPPER: (r"/torch/distributed/(?!elastic|launch|run|checkpoint|distributed_c10d)",),
        Tag.MODEL_WRAPPER | Tag.DDP: (r"/nn/parallel/distributed\.py:",),
        Tag.LOADER: (r"/utils/data/dataloader\.py:__next__",),
        Tag.LOADER | Tag.LOADS_SAMPLE: (r"/_utils/fetch\.py:",),
        Tag.LOADER_PROCESS_WAIT: (
            r"/utils/data/dataloader\.py:(?:_try_get_data|_try_get_batch|_get_data|_shutdown_workers)$",
        ),
        Tag.LOADER_INTERNALS: (r"/torch/utils/data/(?:_utils/worker|dataloader)\.py:",),
        # A log that is scanned may come from Windows.
        Tag.LOADER_WORKER: (r"[/\\]utils[/\\]data[/\\].*:_worker_loop$",),
        Tag.BACKWARD: (r"/torch/autograd/(?:__init__|graph)\.py:(?:backward|grad)$",),
        Tag.AUTOGRAD_ENGINE: (r"/torch/autograd/.*:\w*backward",),
        Tag.OPTIMIZER_STEP: (r"/torch/optim/.*:step$",),
        Tag.SAVING: (r"/torch/serialization\.py:save", r"/distributed/checkpoint/"),
        Tag.COMPILING: (
            r"/_inductor/(?:compile_fx|codecache|async_compile|cpp_builder|graph|select_algorithm)\.py:"
            r"(?!__call__|run$)",
            r"/_dynamo/(?:convert_frame|symbolic_convert)\.py:",
            r"/utils/cpp_extension\.py:_run_ninja",
            r"/torch/jit/_(?:script|trace)\.py:(?:script|trace)$",
        ),
        Tag.TENSOR_CODE: (r"/torch/(?:nn/modules/(?!module\.py)\w+|nn/functional|functional|distributions/\w+)\.py:",),
        Tag.READS_DEVICE: (
            r"/torch/_tensor\.py:__format__$",
            r"/torch/(?:cuda|xpu|accelerator)/\w+\.py:synchronize$",
            r"/grad_scaler\.py:_maybe_opt_step$",
            r"/tensorboard/_convert_np\.py:_prepare_pytorch$",
        ),
        Tag.RUNS_MODEL: (r"/torch/nn/modules/(?:linear|conv|rnn|transformer|sparse)\.py:",),
        Tag.UPDATES_WEIGHTS: (
            r"/torch/optim/.*:(?!step$|\w*state_dict$)",
            r"/torch/nn/utils/clip_grad\.py:",
            r"/grad_scaler\.py:",
            r":zero_grad$",
        ),
        Tag.PREPARES_DATA: (r"/torchvision/(?:transforms|io|datasets)/", r"/torch/utils/data/sampler\.py:"),
        Tag.CHANGES_WORKERS: (r"/utils/data/dataloader\.py:(?:_get_iterator|_shutdown_workers)$",),
        Tag.LOGGING: (r"/torch/utils/tensorboard/",),
        Tag.PLOTTING: (r"/torchvision/utils\.py:",),
        Tag.PINS_MEMORY: (r"/_utils/pin_memory\.py:pin_memory$",),
        Tag.SPAWNED_RANK: (r"multiprocessing/spawn\.py:_wrap$",),
        Tag.HOUSEKEEPING: (r"/_utils/pin_memory\.py:", r"/compile_worker/"),
    },
    lines={
        LineTag.GPU_SYNC: (r"\.synchronize\(",),
        LineTag.GPU_READ: (r"\.cpu\(",),
        LineTag.COLLECTS_GARBAGE: (r"\.empty_cache\(",),
        LineTag.COLLECTIVE_POLL: (r"\.(?:is_completed|query)\(\)",),
    },
    training_calls=("backward",),
    thread_pool=openmp("call torch.set_num_threads(1)"),
    use_spawn='Give the DataLoader multiprocessing_context="spawn" instead of "fork"',
    point_to_point=("send", "recv", "send_object_list", "recv_object_list", "batch_isend_irecv"),
    operators=(
        Operator(r"at::_ops::(\w+?)(?:_symint)?::|at::native::(?:\w+::)*([a-z]\w+?)(?:_symint)?\b", "aten::{0}"),
    ),
    containers=(
        Container(r"_\w+_hooks", r"register_\w*hook", "Register the hook only once, or call remove() on its handle."),
    ),
    sidecars=("torch_shm_manager",),
    loader_workers=("pt_data_worker",),
    communication_threads=("gloo",),
    line_prefixes=(r"\[rank(\d{1,6})\]: ?",),
    message_starts=("[Rank", "[PG "),
    host_mentions=(rf"\bsocket to {NAME}", rf"(?:to|at) \[{NAME}\]:\d+"),
    websites=("pytorch.org",),
    errors={
        r"Watchdog caught collective operation timeout": _COLLECTIVE_TIMEOUT,
        r"Timed out waiting \d+ms for (?:recv|send) operation": _COLLECTIVE_TIMEOUT,
        r"failed to pass monitoredBarrier": _COLLECTIVE_TIMEOUT,
        r"wait timeout after \d+ms, keys|seconds waiting for clients|The client socket has timed out": _STORE_TIMEOUT,
        r"(?:got error|RuntimeError|Dist\w+Error): (?:Socket Timeout|Wait timeout)": _STORE_TIMEOUT,
        r"Timed out initializing process group in store based barrier": _STORE_TIMEOUT,
        r"ProcessGroupNCCL's watchdog got stuck for|due to ProcessGroupNCCL watchdog hang": _WATCHDOG_STUCK,
        r"Heartbeat monitor timed out! Process will be terminated": _WATCHDOG_STUCK,
        r"Terminating the process after attempting to dump debug info": _ENDED_BY_MONITOR,
        r"Unable to find a valid cuDNN algorithm": signatures.GPU_OUT_OF_MEMORY._replace(
            means="cuDNN most often gives this error when the GPU's memory is full", sure=False
        ),
        r"</torch_.*No space left on device|unable to write to file </torch_": signatures.SHM_FULL,
        r"out of shared memory|insufficient shared memory": signatures.SHM_FULL._replace(sure=False),
        r"PytorchStreamWriter failed writing|unexpected pos \d+ vs \d+": signatures.DISK_FULL._replace(
            means="torch.save gives this error when it cannot write, most often because the disk is full", sure=False
        ),
        r"DefaultCPUAllocator: (?:can't allocate|not enough) memory": signatures.ALLOCATION_FAILED,
        r"NVIDIA driver on your system is too old": nvidia.DRIVER_TOO_OLD,
        r"No CUDA GPUs are available|Found no NVIDIA driver|Torch not compiled with CUDA": Signature(
            "exception",
            "Check that the job was given a GPU, that nvidia-smi works here, and that this is a CUDA build.",
            Priority.GPU_ERROR,
        ),
        r"Cannot re-initialize CUDA in forked subprocess": Signature(
            "exception", "Do not use CUDA in the workers, or start them with spawn.", Priority.GPU_ERROR
        ),
        r"Expected to have finished reduction in the prior iteration": Signature(
            "exception", "Some parameters get no gradient. Use them in the loss, or set find_unused_parameters=True."
        ),
        r"op\.preamble\.length <= op\.nbytes|Detected mismatch between collectives on ranks": _COLLECTIVES_DIFFER,
        r"gloo.*(?:Read error|Broken pipe|Socket closed)": signatures.PEER_LOST,
        r"NCCL communicator was aborted|[Ff]ailed to recv, got 0 bytes": signatures.PEER_LOST,
        r"DataLoader worker \(pid.*(?:is killed by signal|exited unexpectedly)": signatures.WORKER_LOST,
        r"Pin memory thread exited": signatures.WORKER_LOST,
        r"Process(?:Exited|Raised)Exception": signatures.CHILD_FAILED,
    },
    error_topics={ErrorTopic.HOST_MEMORY: ("not enough memory",)},
    abort_messages=(r"terminated with exception: (.+)",),
    signal_mentions=(rf"killed by signal: ({linux.ANY_SIGNAL_DESCRIPTION})", r"terminated with signal\s?(SIG[A-Z]+)"),
)
