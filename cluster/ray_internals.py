"""Every use of Ray's private names, and every patch of them. Check each when Ray's version moves.

Ray is imported inside the functions, because it reads some of its settings on import.
"""

import logging
import os
import secrets
import shlex
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

_PRIVATE_SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_metrics_collection": "0",
    # glibc would hand a unit's arrays back to the system, and fault them in again for the next.
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
}
_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # The run directory is the only record.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "1e9",
    "RAY_AIR_NEW_OUTPUT": "0",  # Only the older reporter can be silent.
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}
_DASHBOARD_AGENT = "--dashboard_agent_command"
_RUNTIME_ENV_AGENT = "--runtime_env_agent_command"
_IDLE_AGENT = shlex.join([sys.executable, "-I", "-S", "-c", "open(0).read()"])
"""The raylet needs a process in that role, and closes its input when it ends."""
_NO_PORT = -1
_RUNTIME_ENV_SOURCES = {"RAY_RUNTIME_ENV_HOOK", "RAY_JOB_CONFIG_JSON_ENV_VAR"}
_RAYLET_SECONDS = 5
_RAYLET_POLL_SECONDS = 0.02
SAMPLER_STATE = (
    "env",
    "_needs_initial_reset",
    "_ongoing_episodes",
    "_cached_to_module",
    "_shared_data",
)
"""What RLlib's `SingleAgentEnvRunner` carries from one rollout to the next."""


@contextmanager
def private_settings(is_bare: bool) -> Iterator[None]:
    """Keep a Ray that starts inside the block on loopback, and away from outside addresses.

    Ray has no public switch for either. It listens on every interface unless it believes that
    clusters are unsupported, and its API server asks cloud metadata addresses who it is even with
    the dashboard and usage statistics off. Tasks and Tune need no API server, and one machine
    needs no autoscaler, which would print a traceback when a scheduler signals it.
    """
    from ray._private import node, ray_constants

    has_hook = ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV
    may_get_runtime_env = has_hook or not _RUNTIME_ENV_SOURCES.isdisjoint(os.environ)
    with (
        patch.dict(os.environ, _PRIVATE_SETTINGS),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        patch.object(node.Node, "start_api_server", _do_nothing),
        patch.object(node.Node, "start_monitor", _do_nothing),
        _quick_raylet(is_bare and not may_get_runtime_env),
        _short_socket_paths(),
        _token(),
    ):
        yield


@contextmanager
def _quick_raylet(is_bare: bool) -> Iterator[None]:
    """The dashboard's agent would take two seconds to start, and serve nothing that we use.

    Ray would then look for the new node only once a second. If it never comes, Ray says why.
    A bare Ray also lacks the log monitor and the agent of runtime environments, at a second each.
    """
    from ray import _raylet
    from ray._private import services, utils
    from ray._private.node import Node

    start_node = Node.start_ray_processes
    start_process = services.start_ray_process
    idle_agents = [_DASHBOARD_AGENT]
    port_names = [
        _raylet.METRICS_AGENT_PORT_NAME,
        _raylet.METRICS_EXPORT_PORT_NAME,
        _raylet.DASHBOARD_AGENT_LISTEN_PORT_NAME,
    ]
    if is_bare:
        idle_agents.append(_RUNTIME_ENV_AGENT)
        port_names.append(_raylet.RUNTIME_ENV_AGENT_PORT_NAME)

    def idled(word: str) -> str:
        option = word.partition("=")[0]
        return f"{option}={_IDLE_AGENT}" if option in idle_agents else word

    def start_with_idle_agents(command: list[str], *args: Any, **kwargs: Any) -> Any:
        return start_process(list(map(idled, command)), *args, **kwargs)

    def start_and_wait(node: Any) -> None:
        node._ray_params.include_log_monitor = not is_bare
        for name in port_names:
            _raylet.persist_port(node.get_session_dir_path(), node.node_id, name, _NO_PORT)
        with (
            patch.object(services, "start_ray_process", start_with_idle_agents),
            patch.object(utils, "get_dashboard_dependency_error", ImportError),
        ):
            start_node(node)
        deadline = time.monotonic() + _RAYLET_SECONDS
        while time.monotonic() < deadline and not node.get_gcs_client().get_all_node_info():
            time.sleep(_RAYLET_POLL_SECONDS)

    with patch.object(Node, "start_ray_processes", start_and_wait):
        yield


@contextmanager
def _short_socket_paths() -> Iterator[None]:
    """A socket's path holds about 100 bytes, of which Ray adds 65 to a scheduler's long TMPDIR.

    Only the sockets move. Logs and spilled objects stay on the disk that was meant for them.
    """
    from ray._private.node import Node

    prepare = Node._prepare_socket_file

    def prepare_anywhere(node: Any, *args: Any, **kwargs: Any) -> str:
        try:
            return prepare(node, *args, **kwargs)
        except OSError:
            short = "/tmp" if os.access("/tmp", os.W_OK) else "/dev/shm"
            node._sockets_dir = stack.enter_context(TemporaryDirectory(prefix="ray-", dir=short))
            return prepare(node, *args, **kwargs)

    with ExitStack() as stack, patch.object(Node, "_prepare_socket_file", prepare_anywhere):
        yield


@contextmanager
def _token() -> Iterator[None]:
    """Where ~/.ray cannot be written, Ray's processes inherit a token that ends with the block."""
    from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled
    from ray._raylet import AuthenticationTokenLoader

    with ExitStack() as stack:
        try:
            ensure_token_if_auth_enabled()
        except RuntimeError:
            stack.callback(AuthenticationTokenLoader.instance().reset_cache)
            stack.enter_context(patch.dict(os.environ, RAY_AUTH_TOKEN=secrets.token_hex(32)))
            AuthenticationTokenLoader.instance().reset_cache()
        yield


@contextmanager
def keeping_sigterm_handler() -> Iterator[None]:
    """`ray.init` would replace the program's handler, and print a native stack before its own."""
    from ray._private import ray_constants, utils

    with ExitStack() as stack:
        if callable(signal.getsignal(signal.SIGTERM)):
            stack.enter_context(patch.object(utils, "set_sigterm_handler", _do_nothing))
        stack.enter_context(patch.object(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True))
        yield


def usable_cpus() -> int:
    """Ray's count heeds a container's quota, but neither affinity nor Slurm's allocation."""
    from ray._private.utils import get_num_cpus

    limits = [int(get_num_cpus(override_docker_cpu_warning=True))]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    # Not every site binds a job to its cores.
    if (allocated := os.environ.get("SLURM_CPUS_ON_NODE", "")).isdecimal():
        limits.append(int(allocated))
    return max(1, min(limits))


def started_by_this_process() -> bool:
    """Whether the connected Ray came from `ray.init` here, so that no autoscaler serves it."""
    from ray._private import worker

    return worker._global_node is not None and worker._global_node.is_head()


def kill_own_processes() -> None:
    """End a Ray that this process started. Its agents would outlive the driver by over a minute."""
    from ray._private import utils, worker

    if not started_by_this_process():
        return
    psutil = utils.psutil  # Ray brings its own copy.
    for started in chain.from_iterable(worker._global_node.all_processes.values()):
        with suppress(psutil.Error):
            parent = psutil.Process(started.process.pid)
            for process in [parent, *parent.children(recursive=True)]:
                with suppress(psutil.Error):
                    process.kill()


@contextmanager
def joining(address: str) -> Iterator[str | None]:
    """Gives the HOST:PORT that `address` means. Inside the block, Ray soon gives up on it."""
    from ray._private import ray_constants, services

    with (
        patch.dict(os.environ, RAY_ADDRESS=address),
        patch.object(ray_constants, "NUM_REDIS_GET_RETRIES", 2),
    ):
        yield services.find_bootstrap_address(None) if address == "auto" else address


@contextmanager
def quiet_tune() -> Iterator[None]:
    """Tune would write logs, take Ctrl-C, and print a traceback for every attempt of a trial."""
    with patch.dict(os.environ, _TUNE_SETTINGS), _logging_from(logging.CRITICAL, "ray.tune"):
        yield


@contextmanager
def quiet_rllib() -> Iterator[None]:
    """RLlib would warn about its own calls, log what it raises, and fill ~/ray_results."""
    with (
        _logging_from(logging.CRITICAL, "ray.rllib"),
        _logging_from(logging.ERROR, "ray._common.deprecation"),
        TemporaryDirectory() as scratch,
        patch("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", scratch),
    ):
        yield


@contextmanager
def _logging_from(level: int, name: str) -> Iterator[None]:
    logger = logging.getLogger(name)
    previous = logger.level
    logger.setLevel(level)
    try:
        yield
    finally:
        logger.setLevel(previous)


def _do_nothing(*args: Any, **kwargs: Any) -> None:
    pass
