"""NVIDIA GPUs, with their driver, CUDA, cuBLAS, cuDNN and NCCL.

The bits in which NVML says why a GPU is throttled are stored in recordings, so they are in `model/gpus.py`.
"""

from typing import NamedTuple

from trainwatch.ecosystem import signatures
from trainwatch.ecosystem.signatures import Priority, Signature
from trainwatch.ecosystem.software import NAME, Software
from trainwatch.ecosystem.tags import ErrorTopic

VISIBLE_DEVICES_VARIABLE = "CUDA_VISIBLE_DEVICES"
# Asking whether CUDA is available opens the driver's devices too, but only a CUDA context maps this one.
CONTEXT_DEVICE = "/dev/nvidia-uvm"
DRIVER_VERSION_FILE = "driver/nvidia/version"  # This is below /proc.
DRIVER_VERSION = rb"Module.*?(\d+\.\d+(?:\.\d+)?)"

POWER_ADVICE = (
    "Check the power supply and the GPU's cables. Power-cycle the node, because a reboot may not end this. "
    "If a lower power limit (nvidia-smi -pl) stops the throttling, the supply is too weak."
)
HEAT_ADVICE = "Check the fans, the dust and the airflow. Until then, a lower power limit (nvidia-smi -pl) reduces heat."
ECC_ADVICE = "Have the GPU reset, and resume from a checkpoint from before the error. If it recurs, replace the GPU."
LOST_ADVICE = "Reboot, then check the GPU's power, cooling and seating."
UNKNOWN_XID_ADVICE = "Look the number up in NVIDIA's Xid catalogue, and see dmesg."
HUNG_KERNEL_ADVICE = (
    "The CUDA kernel that hangs was launched at or before this line. CUDA_LAUNCH_BLOCKING=1 shows which one it is. "
    "Check its input shapes, and the loops of any custom kernel."
)
HUNG_COLLECTIVE_ADVICE = "Suspect the network or a hung GPU. See dmesg on each node, and run with NCCL_DEBUG=INFO."

_PROGRAM_ADVICE = "The program is most often at fault. Run it again with CUDA_LAUNCH_BLOCKING=1 to find the line."
_FIRMWARE_ADVICE = "Have the GPU reset or the machine rebooted. If it recurs, try another driver."
_REPORTED_LATE = "CUDA reports errors late, so an earlier line may be at fault. Run again with CUDA_LAUNCH_BLOCKING=1."


class Xid(NamedTuple):
    """What one of the driver's error numbers means."""

    meaning: str
    advice: str
    is_of_one_process: bool = False  # On a shared GPU, it may then concern another job.


# NVIDIA lists the numbers at https://docs.nvidia.com/deploy/xid-errors/.
XIDS = {
    13: Xid("a kernel raised an exception", _PROGRAM_ADVICE, is_of_one_process=True),
    31: Xid("a kernel used a bad address", _PROGRAM_ADVICE, is_of_one_process=True),
    48: Xid("an uncorrectable memory error", ECC_ADVICE),
    54: Xid("its auxiliary power is not connected", "Check its power cables."),
    62: Xid("its firmware halted", _FIRMWARE_ADVICE),
    64: Xid("it could not remap a bad row of memory", "Have the GPU reset, and ask for a replacement."),
    74: Xid("an NVLink error", "Have the link checked, and the GPU reset."),
    79: Xid("it fell off the bus", LOST_ADVICE),
    94: Xid("an uncorrectable memory error in one program", ECC_ADVICE, is_of_one_process=True),
    95: Xid("an uncorrectable memory error that was not contained", ECC_ADVICE),
    109: Xid("a context switch timed out", _FIRMWARE_ADVICE),
    119: Xid("its GSP firmware does not answer", _FIRMWARE_ADVICE),
    120: Xid("its GSP firmware failed", _FIRMWARE_ADVICE),
    140: Xid("an uncorrectable memory error that was not contained", ECC_ADVICE),
}
# These follow from another error or from Ctrl-C, or need no action.
HARMLESS_XIDS = frozenset({43, 45, 63, 92})

DRIVER_TOO_OLD = Signature("exception", "Update the driver, or install a build for an older CUDA.", Priority.GPU_ERROR)
LIBRARY_FAILED = Signature(
    "exception",
    f"Check that the GPU has free memory, and that cuDNN matches the framework's build. {_REPORTED_LATE}",
    Priority.GPU_LIBRARY_ERROR,
)

SOFTWARE = Software(
    "nvidia",
    compilers=("nvcc", "cicc", "ptxas"),
    communication_threads=("nccl", "NCCL"),
    # NCCL starts its lines with the host, the pid, the thread and the GPU. It writes a peer as host<port>.
    host_mentions=(rf"(?<![\w./-]){NAME}:\d+:\d+ \[\d+\] ", rf"\b(?:peer|to) {NAME}<\d+>"),
    websites=("nvidia.com",),
    errors={
        r"CUDA out of memory|CUDA error: out of memory|CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation"
        r"|cuda runtime error \(2\)|Cuda failure (?:2 )?'out of memory'": signatures.GPU_OUT_OF_MEMORY,
        r"CU(?:BLAS|DNN)_STATUS_ALLOC_FAILED": signatures.GPU_OUT_OF_MEMORY._replace(
            means="the GPU had no memory left for a library"
        ),
        r"device-side assert triggered": Signature(
            "exception",
            f"Check that labels and indices are in range, and that probabilities are not NaN. {_REPORTED_LATE}",
            Priority.GPU_ERROR,
        ),
        r"illegal memory access|misaligned address|unspecified launch failure": Signature(
            "exception", f"Suspect a custom kernel or an index out of range. {_REPORTED_LATE}", Priority.GPU_ERROR
        ),
        r"uncorrectable (?:ECC|NVLink) error": Signature(
            "exception", "The hardware is at fault. Use another GPU, and report this one.", Priority.GPU_ERROR
        ),
        r"no kernel image is available": Signature(
            "exception", "This build does not support the GPU. Install one for its architecture.", Priority.GPU_ERROR
        ),
        r"driver version is insufficient": DRIVER_TOO_OLD,
        r"invalid device ordinal": Signature(
            "exception", "Start no more ranks than there are GPUs, and check CUDA_VISIBLE_DEVICES.", Priority.GPU_ERROR
        ),
        r"CU(?:BLAS|DNN)_STATUS_": LIBRARY_FAILED,
        r"Error while creating shared memory segment": signatures.SHM_FULL,
        r"Duplicate GPU detected": Signature(
            "exception", "Give each rank its own GPU with torch.cuda.set_device(local_rank)."
        ),
        r"remote process exited|ncclRemoteError": signatures.PEER_LOST,
        r"NCCL error|nccl(?:System|Internal|UnhandledCuda)Error": Signature(
            "exception",
            "Run again with NCCL_DEBUG=INFO. Check NCCL_SOCKET_IFNAME and the size of /dev/shm.",
            Priority.LAST_RESORT,
        ),
    },
    # CUDA and NCCL abort the process after an error that they cannot raise.
    error_topics={ErrorTopic.GPU: ("CUDA", "CUBLAS", "CUDNN", "cuDNN", "NCCL", r"\bECC\b", "SIGABRT")},
)
