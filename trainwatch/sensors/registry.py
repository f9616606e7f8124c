"""The list of periodic sensors. To add one, subclass `Sensor` in a new file, and add a line here."""

from trainwatch.sensors.compilations import CompilationSensor
from trainwatch.sensors.context import ContextSensor
from trainwatch.sensors.fingerprints import FingerprintSensor
from trainwatch.sensors.flight_dumps import FlightDumpSensor
from trainwatch.sensors.gpus import GpuSensor
from trainwatch.sensors.learning import LearningSensor
from trainwatch.sensors.loaded_packages import LoadedPackagesSensor
from trainwatch.sensors.logs import LogSensor
from trainwatch.sensors.memory import MemorySensor
from trainwatch.sensors.nans import NanSensor
from trainwatch.sensors.outboxes import OutboxSensor
from trainwatch.sensors.processes import ProcessSensor
from trainwatch.sensors.resources import ResourceSensor
from trainwatch.sensors.sensor import Sensor
from trainwatch.sensors.switches import SwitchSensor
from trainwatch.sensors.tensor_memory import TensorMemorySensor
from trainwatch.sensors.uncaught import UncaughtSensor

# They start in this order at each sample. The processes come first, because all the others read the process tree.
SENSORS: tuple[type[Sensor], ...] = (
    ProcessSensor,
    LogSensor,
    ResourceSensor,
    MemorySensor,
    GpuSensor,
    ContextSensor,
    LoadedPackagesSensor,
    TensorMemorySensor,
    UncaughtSensor,
    OutboxSensor,
    NanSensor,
    CompilationSensor,
    SwitchSensor,
    LearningSensor,
    FingerprintSensor,
    FlightDumpSensor,
)
