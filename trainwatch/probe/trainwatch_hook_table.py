"""Lists the modules of other libraries that the probe hooks. The syntax is that of Python 3.6."""

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

# Each row is a module, a name that it has once it is ready, a file beside this one, and its function that hooks it.
_HOOKS = (
    ("IPython.core.compilerop", "CachingCompiler", "notebook", "send_cells"),
    ("asyncio.base_events", "BaseEventLoop", "tasks", "follow_loops"),
    ("jupyter_client.session", "Session", "cell_output", "send_output"),
    ("torch.optim.optimizer", "Optimizer", "torch_steps", "count_steps_of"),
    ("torch.compiler", "is_compiling", "torch_steps", "learn_of_compiler"),
    ("torch._dynamo.convert_frame", "register_bytecode_hook", "torch_steps", "count_compiled_steps"),
    ("torch._dynamo.eval_frame", "TorchPatcher", "unhooked_steps", "count_without_hooks"),
    ("torch._dynamo.callback", "callback_handler", "compiles", "follow_dynamo"),
    ("jax._src.monitoring", "register_event_duration_secs_listener", "compiles", "follow_jax"),
    ("tensorflow.python.eager.monitoring", "MonitoredTimer", "compiles", "follow_tensorflow"),
    ("torch.autograd.anomaly_mode", "set_detect_anomaly", "switches", "follow_anomaly_detection"),
    ("transformers.debug_utils", "DebugUnderflowOverflow", "switches", "follow_overflow_checks"),
    ("torch.cuda.graphs", "CUDAGraph", "torch_steps", "count_replayed_steps"),
    ("torch.xpu.graphs", "XPUGraph", "torch_steps", "count_replayed_steps"),
    ("torch.accelerator.graphs", "Graph", "torch_steps", "count_replayed_steps"),
    ("torch.utils.data._utils.signal_handling", "_set_worker_signal_handlers", "torch", "dump_in_loader_workers"),
    ("torch.utils.data._utils.worker", "ManagerWatchdog", "torch", "listen_in_loader_workers"),
    ("torch.distributed.distributed_c10d", "_update_default_pg", "torch", "announce_ranks"),
    ("keras.src.callbacks.callback_list", "CallbackList", "keras", "follow_fit"),
    ("keras.src.optimizers.base_optimizer", "BaseOptimizer", "tensorflow", "count_steps"),
    ("xgboost.core", "Booster", "boosting", "count_xgboost_rounds"),
    ("xgboost.callback", "CallbackContainer", "boosting", "send_xgboost_losses"),
    ("lightgbm.basic", "Booster", "boosting", "follow_lightgbm"),
    # The rows for "plans" hook some of the same methods as those above, and must come after them.
    ("transformers.trainer_callback", "DefaultFlowCallback", "plans", "follow_transformers"),
    ("stable_baselines3.common.base_class", "BaseAlgorithm", "plans", "follow_stable_baselines"),
    ("xgboost.callback", "CallbackContainer", "plans", "follow_xgboost"),
    ("lightgbm.basic", "Booster", "plans", "follow_lightgbm"),
    ("lightning.pytorch.loops.training_epoch_loop", "_TrainingEpochLoop", "plans", "follow_lightning"),
    ("pytorch_lightning.loops.training_epoch_loop", "_TrainingEpochLoop", "plans", "follow_lightning"),
    ("lightning.fabric.loggers.csv_logs", "_ExperimentWriter", "plans", "follow_lightning_csv"),
    ("lightning_fabric.loggers.csv_logs", "_ExperimentWriter", "plans", "follow_lightning_csv"),
    ("wandb.sdk.wandb_run", "Run", "trackers", "follow_wandb_steps"),
    ("wandb.sdk.interface.interface_shared", "InterfaceShared", "trackers", "follow_wandb"),
    ("mlflow.entities.metric", "Metric", "trackers", "follow_mlflow"),
    ("transformers.trainer_callback", "DefaultFlowCallback", "trackers", "follow_transformers"),
    ("ray.train.v2._internal.execution.context", "TrainContext", "ranks", "announce_ray_ranks"),
    ("ray.train._internal.session", "_TrainSession", "trackers", "follow_ray_tune"),
    ("ray.train.v2._internal.execution.training_report", "_TrainingReport", "trackers", "follow_ray_train"),
)
# These rows apply only with that option, which cli/run.py gives.
_OPTIONAL_HOOKS = {
    "tensors": (
        ("torch.optim.optimizer", "Optimizer", "routine", "start"),
        ("torch.utils.data.dataloader", "_MultiProcessingDataLoaderIter", "routine", "follow_loaders"),
        ("torch.utils.data.dataloader", "_MultiProcessingDataLoaderIter", "origins", "follow_loaders"),
        ("torch.utils.data._utils.worker", "ManagerWatchdog", "origins", "follow_workers"),
        ("torch.nn.parallel.distributed", "DistributedDataParallel", "origins", "follow_wrappers"),
    ),
    "trace_nan": (
        ("torch", "compile", "trace_torch", "start"),
        ("torch._dynamo.eval_frame", "optimize", "trace_torch", "stop_compiling"),
        ("jax._src.api", "clear_caches", "trace_jax", "start"),
        ("tensorflow.python.eager.backprop", "GradientTape", "trace_tensorflow", "start"),
        ("tensorflow.python.eager.def_function", "Function", "trace_tf_functions", "follow_functions"),
        ("tensorflow.python.ops.gradients_util", "_GradientsHelper", "trace_tf_functions", "follow_gradients"),
    ),
}


def rows_for(options):
    # type: (Any) -> Any
    return list(_HOOKS) + [row for option in options for row in _OPTIONAL_HOOKS.get(option, ())]
