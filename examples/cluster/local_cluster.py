"""A Ray cluster whose nodes are all on this machine, and which talks to no other."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

# Ray reads these as it is imported. Without the second, it listens on every interface.
os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}

import ray
from ray.cluster_utils import Cluster


@contextlib.contextmanager
def local_cluster(cpus_of_nodes: list[int], memory_of_objects: int = 500 << 20) -> Iterator[None]:
    def listen_on_loopback() -> None:
        """A replica of Serve has no setting for this. Being nested, this is sent by value."""
        from ray._common import tls_utils

        listen = tls_utils.add_port_to_grpc_server
        tls_utils.add_port_to_grpc_server = lambda server, address: listen(
            server, address.replace("[::]", "127.0.0.1")
        )

    # The paths of Ray's sockets must be short.
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,
        mock.patch.dict(os.environ, HOME=folder, RAY_TMPDIR=folder),
    ):
        # Ray asks the clouds' metadata servers where it runs, unless this file says.
        Path(folder, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        cluster = Cluster()
        try:
            for cpus in cpus_of_nodes:
                cluster.add_node(
                    num_cpus=cpus, object_store_memory=memory_of_objects, include_dashboard=False
                )
            ray.init(
                address=cluster.address,
                logging_level="error",
                log_to_driver=False,
                runtime_env={"worker_process_setup_hook": listen_on_loopback},
            )
            yield
        finally:
            ray.shutdown()
            cluster.shutdown()
