"""Stack a cohort on Slurm jobs that come and go with the work. See docs/deploy.md."""

import argparse

from dask_jobqueue import SLURMCluster
from distributed import Client

import distalign


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input")
    parser.add_argument("output")
    parser.add_argument("--host", required=True, help="this machine, as the nodes reach it")
    parser.add_argument("--jobs", type=int, default=20, help="the most Slurm jobs at once")
    parser.add_argument("--cores", type=int, default=4, help="for each job")
    parser.add_argument("--memory", default="16GiB", help="for each job")
    given = parser.parse_args()

    # The queue, account and wall time come from dask-jobqueue's own configuration.
    cluster = SLURMCluster(
        cores=given.cores,
        processes=given.cores,
        memory=given.memory,
        security=True,  # TLS, with keys made for this run alone
        shared_temp_directory=".",  # where the nodes read those keys
        scheduler_options={"host": given.host, "dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    with cluster, Client(cluster):
        cluster.adapt(minimum_jobs=1, maximum_jobs=given.jobs)
        distalign.stack(given.input, output=given.output)


if __name__ == "__main__":
    main()
