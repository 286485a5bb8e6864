"""The recipes that cannot run without Docker, Kubernetes or a cloud."""

import asyncio
import inspect
import json
import os
import runpy
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import distribution
from pathlib import Path
from unittest.mock import AsyncMock

import jsonschema
import pytest
import yaml
from distributed.cli import dask_scheduler, dask_worker

from distalign.cluster import tls_fault
from distalign.errors import UsageError
from tests.deploy.services import LOOPBACK, program

DEPLOY = Path(__file__).parents[2] / "deploy"
CRDS = "dask_kubernetes/operator/deployment/helm/dask-kubernetes-operator/crds"


def assert_dask_takes_with_tls(command):
    main = {"scheduler": dask_scheduler, "worker": dask_worker}[command[1]].main
    options = main.make_context("dask", command[2:]).params
    assert all(options[name] for name in ("tls_ca_file", "tls_cert", "tls_key"))
    assert not options["preload_argv"]  # where Dask puts the options that it does not know


def with_keys(command, folder):
    """Dask's parser wants the files to exist."""
    for name in ("ca", "cert", "key"):
        (folder / f"{name}.pem").touch()
    return [word.replace("/tls/", f"{folder}/") for word in command]


def test_compose_validates(tmp_path):
    compose = program("docker-compose", "conda-forge")
    chosen = dict.fromkeys(("S3_KEY", "S3_SECRET", "DISTALIGN_TOKEN"), "dummy")
    command = [compose, "-f", DEPLOY / "compose.yaml", "config", "--format", "json"]
    services = json.loads(subprocess.check_output(command, env=os.environ | chosen))["services"]
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert "--tls" in services["scheduler"]["command"]
    assert_dask_takes_with_tls(with_keys(services["worker"]["command"], tmp_path))
    build = services["worker"]["build"]
    assert Path(build["context"], build["dockerfile"]).is_file()


def closed(schema):
    """Kubernetes drops the keys that it does not know; this schema refuses them."""
    if not isinstance(schema, dict):
        return schema
    schema = {key: closed(value) for key, value in schema.items()}
    if schema.get("format") == "int-or-string" or schema.get("x-kubernetes-int-or-string"):
        return {"type": ["integer", "string"]}
    return {"additionalProperties": False} | schema if "properties" in schema else schema


def validated(manifest):
    specs = {}
    for one in yaml.safe_load_all(manifest):
        if one["kind"] != "NetworkPolicy":
            file = distribution("dask-kubernetes").locate_file(f"{CRDS}/{one['kind'].lower()}.yaml")
            crd = yaml.safe_load(file.read_text())["spec"]
            (version,) = crd["versions"]
            assert one["apiVersion"] == f"{crd['group']}/{version['name']}"
            schema = closed(version["schema"]["openAPIV3Schema"]["properties"]["spec"])
            jsonschema.Draft4Validator(schema).validate(one["spec"])
            specs[one["kind"]] = one["spec"]
    return specs


def test_kubernetes_validates(tmp_path):
    specs = validated((DEPLOY / "kubernetes.yaml").read_text())
    assert set(specs) == {"DaskCluster", "DaskAutoscaler"}
    for role in ("scheduler", "worker"):
        (container,) = specs["DaskCluster"][role]["spec"]["containers"]
        assert_dask_takes_with_tls(with_keys(container["args"], tmp_path))
    limit = container["resources"]["limits"]["memory"]
    assert f"--memory-limit={limit}B" in container["args"]


@pytest.mark.parametrize("key", ["readOnly", "replicas"])
def test_a_misspelt_kubernetes_key_is_caught(key):
    with pytest.raises(jsonschema.ValidationError, match=key[:-1]):
        validated((DEPLOY / "kubernetes.yaml").read_text().replace(key, key[:-1]))


def test_the_cloud_recipe_fits_its_library():
    recipe = runpy.run_path(str(DEPLOY / "cloud.py"))
    options = recipe["cluster_options"]("image", "subnet", "group", "profile")
    # EC2Cluster hands what it does not know to its base class, so both signatures count.
    known = [inspect.signature(kind).parameters for kind in recipe["EC2Cluster"].__mro__[:2]]
    assert set(options) <= {name for names in known for name in names}
    assert options["security"] is True


def test_the_cloud_recipe_gives_up_on_a_silent_machine_and_ends_it():
    wait = runpy.run_path(str(DEPLOY / "cloud.py"))["wait_for_scheduler"]
    wait.__globals__["PATIENCE_S"] = 0.5
    with socket.socket() as port, ThreadPoolExecutor(1) as thread:
        port.bind((LOOPBACK, 0))
        machine = AsyncMock(address=f"tls://{LOOPBACK}:{port.getsockname()[1]}")
        with pytest.raises(UsageError, match="NAT gateway"):
            thread.submit(asyncio.run, wait(machine)).result()
        port.listen()
        thread.submit(asyncio.run, wait(machine)).result()
    machine.destroy_vm.assert_awaited_once()


def test_slurms_spellings_of_a_wall_time():
    seconds_in = runpy.run_path(str(DEPLOY / "slurm.py"))["seconds_in"]
    spelt = {"90": 5400, "1:30": 90, "01:00:30": 3630, "2-1": 176400, "1-0:5": 86700}
    assert {text: seconds_in(text) for text in spelt} == spelt


def test_the_slurm_recipe_refuses_faulty_tls(monkeypatch, capsys):
    monkeypatch.setattr(tls_fault, "tls_is_faulty", lambda: True)
    monkeypatch.setattr(sys, "argv", ["slurm.py", "in.zarr", "out.zarr", "--host=127.0.0.1"])
    with pytest.raises(SystemExit, match="2"):
        runpy.run_path(str(DEPLOY / "slurm.py"), run_name="__main__")
    assert "Python 3.11" in capsys.readouterr().err
