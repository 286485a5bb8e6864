"""Stack a cohort, S3 to S3, on EC2 machines that come and go with the work. See docs/deploy.md."""

import argparse
import asyncio
import time
from contextlib import suppress
from typing import Any

from dask_cloudprovider.aws import EC2Cluster
from dask_cloudprovider.aws.ec2 import EC2Scheduler
from distributed import Client
from distributed.comm import get_address_host_port

import distalign
from distalign.cluster.tls_fault import require_sound_tls
from distalign.errors import UsageError

PATIENCE_S = 900  # for a machine to boot, install Docker and pull the image
NO_ANSWER = (
    "no {} answered within {} minutes. A machine has no public address, so its subnet needs a NAT "
    "gateway or endpoints to reach the image's registry and S3, and without --ami also Ubuntu's "
    "and Docker's packages. The security group must admit this machine on port 8786"
)


async def wait_for_scheduler(machine: EC2Scheduler) -> None:
    """In place of dask-cloudprovider's own, which waits for ever, and so keeps the machine."""
    deadline = time.monotonic() + PATIENCE_S
    while time.monotonic() < deadline:
        with suppress(OSError):  # which a timeout is too
            connecting = asyncio.open_connection(*get_address_host_port(machine.address))
            (await asyncio.wait_for(connecting, 10))[1].close()
            return
        await asyncio.sleep(1)
    await machine.destroy_vm()
    raise UsageError(NO_ANSWER.format("scheduler", PATIENCE_S // 60))


def cluster_options(
    image: str, subnet: str, group: str, profile: str, ami: str | None = None
) -> dict[str, Any]:
    """The arguments of `EC2Cluster`. The region comes from dask-cloudprovider's configuration."""
    private = {"dashboard_address": "127.0.0.1:8787"}  # Dask's dashboards have no login
    return {
        "docker_image": image,
        "instance_type": "m6i.xlarge",
        "ami": ami,
        "bootstrap": ami is None,  # whether Docker is installed at each start
        "vpc": "unused",  # or the default one is looked up, which an account may lack
        "subnet_id": subnet,
        "use_private_ip": True,
        "security_groups": [group],  # without one, a group open to the world is made
        "iam_instance_profile": {"Name": profile},  # so that no S3 key is sent to a machine
        "security": True,  # TLS, with keys made for this run alone
        "scheduler_options": private,
        "worker_options": private,
    }


def stack_on_ec2(given: argparse.Namespace) -> None:
    require_sound_tls()
    EC2Scheduler.wait_for_scheduler = wait_for_scheduler  # EC2Cluster takes no other class
    options = cluster_options(given.image, given.subnet, given.group, given.profile, given.ami)
    with EC2Cluster(**options) as cluster, Client(cluster) as client:
        cluster.adapt(minimum=1, maximum=given.machines)
        try:
            client.wait_for_workers(1, timeout=PATIENCE_S)
        except TimeoutError:
            raise UsageError(NO_ANSWER.format("worker", PATIENCE_S // 60)) from None
        distalign.stack(given.input, output=given.output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input")
    parser.add_argument("output")
    parser.add_argument("--image", required=True, help="deploy/Dockerfile, built and pushed")
    parser.add_argument("--subnet", required=True, help="one that this machine can reach")
    parser.add_argument("--group", required=True, help="a security group's ID")
    parser.add_argument("--profile", required=True, help="an instance profile that may use S3")
    parser.add_argument("--ami", help="a machine image that has Docker, to save installing it")
    parser.add_argument("--machines", type=int, default=20, help="the most workers at once")
    try:
        stack_on_ec2(parser.parse_args())
    except (UsageError, RuntimeError) as error:  # Dask wraps a failure to start in the latter
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
