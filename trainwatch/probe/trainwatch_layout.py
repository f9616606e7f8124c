"""Defines the table: the file in memory through which the probe and the watcher talk.

Both sides import this file, and every Python of the job does so at start-up. So it imports nothing, and its syntax is
that of Python 2.7 and 3.6. All numbers are 64 bits wide, in the machine's byte order. Formats are those of `struct`.

    from      what                                       written by
    0         a step counter for each process            the probe
    64 KiB    the request for a heap scan                the watcher
              its answer                                 the probe
    256 KiB   the request for each rank's collectives    the watcher
    260 KiB   the rank of each process                   the probe
    384 KiB   the request for each process's tasks       the watcher
    512 KiB   where each process keeps its stdout        the probe
    768 KiB   the packages that the job has imported     the probe
    1 MiB     each rank's answer with its collectives    the probe

There are no locks. An answer's text is written before its header, and the header repeats the request's serial number.
"""

NUMBER_BYTES = 8
# A process uses the slot `pid % SLOTS`. Each slot begins with a pid, so a reader can tell whose numbers it holds.
SLOTS = 4096

# Step counters. They begin the table, and are mapped as one array of numbers.
STEP_SLOT_NUMBERS = 2
STEP_PID = 0
STEP_COUNT = 1
STEP_SLOT_BYTES = STEP_SLOT_NUMBERS * NUMBER_BYTES
STEPS_BYTES = SLOTS * STEP_SLOT_BYTES
# The count's low 40 bits are the steps. The bits above count changes of work, such as a later optimizer.
LATER_OPTIMIZER = 1 << 40
STEP_COUNT_WRAPS_AT = 1 << 62  # This keeps the count within a signed number.

# The heap scan.
SCAN_REQUEST_AT = STEPS_BYTES
SCAN_REQUEST_FORMAT = "qq"  # pid, serial number
SCAN_REQUEST_BYTES = 2 * NUMBER_BYTES
SCANS_ARE_OFF = b"\xff" * SCAN_REQUEST_BYTES  # This stands in place of a request when growth.variables is false.
SCAN_ANSWER_AT = SCAN_REQUEST_AT + SCAN_REQUEST_BYTES
SCAN_ANSWER_FORMAT = "qq"  # serial number, length of the text
# The text is a Python literal: (the user's files, the rows, whether the scan was complete).
SCAN_TEXT_AT = SCAN_ANSWER_AT + 2 * NUMBER_BYTES
SCAN_ENDS_AT = 1 << 18
SCAN_TEXT_MAX_BYTES = SCAN_ENDS_AT - SCAN_TEXT_AT
# A row describes one variable, and is a tuple in this order. sensors/variables.py says what each field means.
SCAN_ROW_FIELDS = (
    "path",
    "file",
    "function",
    "identity",
    "entries",
    "host_bytes",
    "gpu_bytes",
    "has_graph",
    "max_entries",
    "holder",
    "entry_type",
    "earlier_entries",
)
ANY_ENTRY = "[...]"  # In a row's path this stands for every entry of a container, as in `log[...].features`.
MAX_GRAPH_CHAIN = 3000  # The scan follows an autograd graph no further, to bound its time.

# The request for collectives is one number: a serial number, or COLLECTIVES_ARE_OFF.
COLLECTIVES_REQUEST_AT = SCAN_ENDS_AT
COLLECTIVES_REQUEST_FORMAT = "q"
COLLECTIVES_ARE_OFF = -1

RANKS_AT = COLLECTIVES_REQUEST_AT + (1 << 12)
RANK_FORMAT = "qqq"  # pid, rank, world size
RANK_SLOT_BYTES = 3 * NUMBER_BYTES

# The request for a process's asyncio tasks is a number that changes. The answer is a message.
TASKS_REQUESTS_AT = 3 << 17

# The addresses and sizes with which sensors/stdout_buffer.py reads a process's buffered output from outside.
STDOUTS_AT = 1 << 19
STDOUT_FIELDS = ("pid", "stream", "stream_type", "list_type", "bytes_type", "object_header", "string_header")
STDOUT_FORMAT = "Q" * len(STDOUT_FIELDS)
STDOUT_SLOT_BYTES = len(STDOUT_FIELDS) * NUMBER_BYTES

# A line is KEY=FOLDERS, with tabs between the folders of sys.path, or KEY:MODULE. The text ends at the first zero.
PACKAGES_AT = 3 << 18
PACKAGES_BYTES = 1 << 16

# A rank answers in the slot `rank % COLLECTIVES_SLOTS`, with a header and then JSON, which sensors/ranks.py defines.
COLLECTIVES_AT = 1 << 20
COLLECTIVES_SLOTS = 64
COLLECTIVES_SLOT_BYTES = 1 << 14
COLLECTIVES_HEADER_FORMAT = "qqq"  # pid, serial number, length of the text
COLLECTIVES_HEADER_BYTES = 3 * NUMBER_BYTES
COLLECTIVES_TEXT_MAX_BYTES = COLLECTIVES_SLOT_BYTES - COLLECTIVES_HEADER_BYTES

# This is no part of the table. trainwatch_outbox.py keeps messages in a file in memory with this name.
OUTBOX_NAME = "trainwatch-outbox"
OUTBOX_FROM_FD = 1000  # This is above the job's own descriptors, and below the usual limit of 1024.

# The job maps no more than this. What lies beyond takes no memory until it is written.
MAPPED_BYTES = RANKS_AT
TABLE_BYTES = COLLECTIVES_AT + COLLECTIVES_SLOTS * COLLECTIVES_SLOT_BYTES


def step_slot_at(pid):
    # type: (int) -> int
    return pid % SLOTS * STEP_SLOT_BYTES


def rank_slot_at(pid):
    # type: (int) -> int
    return RANKS_AT + pid % SLOTS * RANK_SLOT_BYTES


def tasks_request_at(pid):
    # type: (int) -> int
    return TASKS_REQUESTS_AT + pid % SLOTS * NUMBER_BYTES


def stdout_slot_at(pid):
    # type: (int) -> int
    return STDOUTS_AT + pid % SLOTS * STDOUT_SLOT_BYTES


def collectives_slot_at(rank):
    # type: (int) -> int
    return COLLECTIVES_AT + rank % COLLECTIVES_SLOTS * COLLECTIVES_SLOT_BYTES
