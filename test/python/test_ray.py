"""kiln.ray, on a cluster of two nodes on loopback."""

import importlib
import json
import os
import signal
import socket
import sys
import urllib.error
import urllib.request
from pathlib import Path

import kiln
import numpy as np
import pytest
import torch
from test_batching import PAD, Pooler, row_of

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

EXAMPLE = Path(__file__).parents[2] / "examples/cluster"


@pytest.fixture(scope="module")
def ray():
    """Imported late, since it takes seconds, and reads what the example sets."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLE)
        patch.setenv("PYTHONPATH", str(Path(kiln.__file__).parents[1]))
        with importlib.import_module("local_cluster").local_cluster([2, 1], 100 << 20):
            importlib.import_module("kiln.ray")
            yield sys.modules["ray"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    module, ids = Pooler().requires_grad_(False), torch.ones(2, 3, dtype=torch.int64)
    path = tmp_path_factory.mktemp("ray") / "pooler.kiln"
    sizes = ["ids:batch,seq", "mask:batch,seq"]
    kiln.compile(module, (ids, ids.float()), input=sizes, check_inputs=[]).save(path)
    return module, path


def assert_right(module, ids, result):
    np.testing.assert_array_equal(np.stack(result["states"]), module.table.weight[list(ids)])
    assert result["count"] == len(ids)


def assert_on_loopback():
    import psutil

    sockets = [
        each
        for child in psutil.Process().children(recursive=True)
        for each in child.net_connections()
    ]
    hosts = {each.laddr.ip for each in sockets if each.status == "LISTEN"}
    assert hosts and hosts <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


def test_a_dataset_loses_no_row_with_its_worker(ray, model):
    module, path = model
    rows = [row_of([n % 10] * (1 + n % 7)) | {"number": n} for n in range(400)]
    dataset = ray.data.from_items(rows, override_num_blocks=40)
    seen = []
    for row in kiln.ray.predict(dataset, path, pad=PAD, batch_size=10, workers=1).iter_rows():
        if not seen:
            actors = ray._private.state.actors(actor_state_name="ALIVE").values()
            (worker,) = (actor for actor in actors if "MapWorker" in actor["ActorClassName"])
            os.kill(worker["Pid"], signal.SIGKILL)
        assert_right(module, rows[row["number"]]["ids"], row)
        seen.append(row["number"])
    assert sorted(seen) == list(range(400))


def test_a_worker_maps_the_store_and_takes_its_cpus(ray, model):
    def look(stored):
        loaded = stored.load({})
        address = loaded._source.contents.ctypes.data
        for line in Path("/proc/self/maps").read_text().splitlines():
            start, end = (int(part, 16) for part in line.split()[0].split("-"))
            if start <= address < end:
                return (
                    loaded._limits.threads,
                    "plasma" in line,
                    address % 64,
                    "torch" in sys.modules,
                )

    stored = kiln.ray._Stored(ray.put(kiln.ray._contents(model[1])))
    assert ray.get(ray.remote(num_cpus=2)(look).remote(stored)) == (2, True, 0, False)


def test_serving(ray, model):
    from ray import serve

    module, path = model
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    serve.start(proxy_location="HeadOnly", http_options={"host": "127.0.0.1", "port": port})
    handle = serve.run(kiln.ray.deployment(path, pad=PAD, batch_wait=0.1))
    requests = [[1, 2, 3], [4], [99], [5, 6]]
    for ids, answer in zip(requests, [handle.remote(row_of(ids)) for ids in requests], strict=True):
        if ids == [99]:
            with pytest.raises(kiln.Error, match="99"):
                answer.result()
        else:
            assert_right(module, ids, answer.result())

    def post(body):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return json.load(direct.open(f"http://127.0.0.1:{port}/", body.encode()))

    assert_right(module, [7, 8], post(json.dumps(row_of([7, 8]))))
    for body, message in [("[1]", "is no list"), ('{"ids": [1]}', "missing"), ("{", "Expecting")]:
        with pytest.raises(urllib.error.HTTPError, match="400") as caught:
            post(body)
        assert message in json.load(caught.value)["error"]

    assert_on_loopback()
    kiln.ray.release(path)
    assert_right(module, [9], handle.remote(row_of([9])).result())
    serve.shutdown()
