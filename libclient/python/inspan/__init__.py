"""Runs Python calls on a cluster.

with inspan.Executor() as pool:
    squares = list(pool.map(lambda n: n * n, range(10_000_000)))
"""

from . import _native
from ._errors import (
    CallError,
    CallTimeoutError,
    ChangedError,
    ClusterError,
    CrashError,
    DeviceError,
    Error,
    RemoteTraceback,
)
from ._executor import Executor
from ._terms import Needs, Scale, Task, current_task

__version__ = _native.version

__all__ = [
    "CallError",
    "CallTimeoutError",
    "ChangedError",
    "ClusterError",
    "CrashError",
    "DeviceError",
    "Error",
    "Executor",
    "Needs",
    "RemoteTraceback",
    "Scale",
    "Task",
    "current_task",
]
