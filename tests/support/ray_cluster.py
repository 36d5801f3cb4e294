"""A Ray cluster on the loopback interface alone, and what its workers have mapped."""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this keeps Ray to 127.0.0.1
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    # A busy machine must not be taken for a dead process.
    "RAY_worker_register_timeout_seconds": "600",
    "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "600",
    "RAY_SERVE_PROXY_HEALTH_CHECK_TIMEOUT_S": "600",
    "PYTHONDONTWRITEBYTECODE": "",  # or each of a dozen processes compiles Ray anew
}
# A node gives up on these if they are slow to start, as they are before they have been compiled.
AGENTS = "ray.dashboard.agent, ray._private.runtime_env.agent.runtime_env_agent"


@contextlib.contextmanager
def cluster():
    """Gives the module `ray`, which must not have been imported before: it reads settings then."""
    with tempfile.TemporaryDirectory(prefix="ray") as home, mock.patch.dict(os.environ, SETTINGS):
        subprocess.run([sys.executable, "-c", f"import {AGENTS}"], check=True)
        import ray

        # Without this file Ray asks the clouds' metadata servers where it is, statistics or not.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        try:
            with mock.patch.dict(os.environ, HOME=home):
                context = ray.init(
                    "local",
                    num_cpus=6,
                    num_gpus=0,
                    object_store_memory=400 << 20,
                    include_dashboard=False,
                    log_to_driver=False,
                    _temp_dir=home,
                )
            assert context.address_info["node_ip_address"] == "127.0.0.1"
            yield ray
        finally:
            ray.shutdown()


def mapping_at(address):
    """What /proc/self/smaps says of the file at an address, and of the copies made of its pages."""
    found = {}
    for line in Path("/proc/self/smaps").read_text().splitlines():
        first, *rest = line.split(maxsplit=5)
        if not first.endswith(":"):
            start, end = (int(bound, 16) for bound in first.split("-"))
            if start <= address < end:
                offset = int(rest[1], 16) + address - start
                found = {"file": " ".join(rest[2:]), "offset": offset}
        elif found and first == "Anonymous:":
            return found | {"copied": int(rest[0])}
    raise LookupError(hex(address))
