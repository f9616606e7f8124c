"""Library calls that say what a thread waits for. Each matches `file:function`."""

import re

EXITING = re.compile(r"/threading\.py:_shutdown$|/util\.py:_exit_function$|:_python_exit$|/weakref\.py:_exitfunc$")
DEBUGGER = re.compile(r"/(?:pdb|bdb|ipdb/\w+|pudb/\w+|debugger)\.py:|/pydevd\.py:_?do_wait_suspend$")
PROMPT = re.compile(r"/getpass\.py:|/cmd\.py:cmdloop$|/code\.py:interact$|/kernelbase\.py:_input_request$|/termui\.py:")
LOADER = re.compile(r"/utils/data/dataloader\.py:(?:_try_get_data|_try_get_batch|_get_data|_shutdown_workers)$")
COMPILING = re.compile(
    r"/_inductor/(?:compile_fx|codecache|async_compile|cpp_builder|graph|select_algorithm)\.py:(?!__call__|run$)"
    r"|/_dynamo/(?:convert_frame|symbolic_convert)\.py:|/triton/(?:compiler/|runtime/autotuner\.py:_bench)"
    r"|/utils/cpp_extension\.py:_run_ninja|/jax/_src/compiler\.py:|/numba/core/compiler|/torch/jit/_(?:script|trace)\.py:"
    r"(?:script|trace)$"
)
THREAD = re.compile(r"/threading\.py:_bootstrap$")
THREAD_JOIN = re.compile(r"/threading\.py:join$")
PROCESS_JOIN = re.compile(r"/multiprocessing/(?:process|spawn)\.py:join$|/subprocess\.py:(?:wait|communicate)$")
FORK_REQUEST = re.compile(r"/multiprocessing/popen_forkserver\.py:_launch$")
POOL = re.compile(r"/multiprocessing/pool\.py:(?:wait|next|join)$|/joblib/parallel\.py:_?retrieve$")
FUTURE = re.compile(r"/concurrent/futures/_base\.py:(?:result|wait|as_completed|exception)$")
PROCESS_QUEUE = re.compile(
    r"/multiprocessing/(?:queues\.py:(?:get|put|join)|connection\.py:(?:recv|recv_bytes|poll|wait)"
    r"|synchronize\.py:wait|managers\.py:_callmethod)$"
)
MANAGER = re.compile(r"/multiprocessing/managers\.py:serve_forever$")
QUEUE_GET = re.compile(r"/queue\.py:get$")
QUEUE_PUT = re.compile(r"/queue\.py:(?:put|join)$")
EVENT = re.compile(r"/threading\.py:(?:wait|acquire)$")
EVENT_LOOP = re.compile(r"/asyncio/base_events\.py:_run_once$")
INTERACTIVE = re.compile(r"/ipykernel/kernelapp\.py:start$|/IPython/terminal/|/_pyrepl/|/jupyter_\w+/\w*app\.py:start$")
RUNS_A_CELL = re.compile(r"/interactiveshell\.py:run_code$|/code\.py:runcode$")
POOL_PROCESS = re.compile(r"/multiprocessing/pool\.py:worker$|/(?:process|process_executor)\.py:_process_worker$")
POOL_THREAD = re.compile(r"/concurrent/futures/thread\.py:_worker$|/multiprocessing/pool\.py:worker$")
# Threads that libraries keep for themselves. They are daemons, and feed no queue of the user's.
HOUSEKEEPING = re.compile(
    r"/tqdm/_monitor\.py:|/multiprocessing/(?:queues\.py:_feed|resource_sharer\.py:_serve|pool\.py:_handle_\w+)$"
    r"|/_utils/pin_memory\.py:|/futures/process\.py:(?:run|_queue_management_worker)$|/wandb/|/sentry_sdk/"
    r"|/ipykernel/(?:iostream|heartbeat|control|thread|parentpoller)\.py:(?:run|_thread_main|_watch_pipe_fd)$"
    r"|/IPython/core/history\.py:|/compile_worker/|/event_file_writer\.py:_?run$"
    r"|/(?:strategies/launchers/subprocess_script|progress/rich_progress|rich/live|rich/progress)\.py:run$"
)
