"""The Jobs page's HTTP routes. Whatever touches a disk or a store runs on a thread."""

from __future__ import annotations

from asyncio import to_thread
from collections.abc import Callable
from importlib.resources import files
from typing import Any, cast

from distributed import Scheduler
from tornado.web import Finish, HTTPError, RequestHandler

from distalign.cluster import form
from distalign.cluster.guard import same
from distalign.cluster.job import Job
from distalign.cluster.jobs import Jobs
from distalign.cluster.order import Order
from distalign.errors import DistalignError
from distalign.reporting.page import SIGNED_BYTES, is_ours

MOST_LISTED = 200
_PAGE_POLICY = "default-src 'self'; base-uri 'none'; frame-ancestors 'self'"
# With an origin of its own and no network, a report cannot act as the user.
_REPORT_POLICY = (
    "sandbox allow-scripts; default-src 'none'; img-src data:; "
    "style-src 'unsafe-inline'; script-src 'unsafe-inline'"
)


class _Handler(RequestHandler):
    def initialize(self, dask_server: Scheduler) -> None:
        self.scheduler = dask_server

    def prepare(self) -> None:
        if Jobs.name not in self.scheduler.plugins:
            raise HTTPError(503)
        self.jobs = cast(Jobs, self.scheduler.plugins[Jobs.name])
        self.set_header("Content-Security-Policy", _PAGE_POLICY)
        self.set_header("X-Content-Type-Options", "nosniff")
        self.set_header("Cache-Control", "no-store")
        field = self.get_body_argument("_xsrf", "")
        if self.request.method != "GET" and not same(field, self.jobs.guard.xsrf):
            raise self.refusal(403, "the form's _xsrf field is missing or old; reload the page")

    def refusal(self, status: int, message: str) -> Finish:
        self.set_status(status)
        return Finish({"error": message})

    def job(self, id: str) -> Job:
        if id not in self.jobs.all:
            raise self.refusal(404, f"there is no job {id}")
        return self.jobs.all[id]

    async def submit(self, order: Callable[[], Order]) -> None:
        try:
            job = await self.jobs.submit(await to_thread(order))
        except (DistalignError, OSError) as error:
            raise self.refusal(400, str(error)) from None
        self.write(job.record())

    def report(self, job: Job, most: int | None = None) -> bytes | None:
        """The job's report, if it is still under the roots and is one of ours."""
        try:
            place = job.order.report and self.jobs.roots.held(job.order.report.url)
            return place.read(most) if place and is_ours(place.read(SIGNED_BYTES)) else None
        except (DistalignError, OSError):
            return None


class Page(_Handler):
    def get(self) -> None:
        self.write(files("distalign.cluster").joinpath("assets/jobs.html").read_bytes())


class _Asset(_Handler):
    def get(self, name: str) -> None:
        package = "reporting" if name == "report.css" else "cluster"
        self.set_header("Content-Type", "text/css" if name.endswith("css") else "text/javascript")
        self.write(files(f"distalign.{package}").joinpath(f"assets/{name}").read_bytes())


class _Form(_Handler):
    def get(self) -> None:
        roots = [place.url for place in self.jobs.roots.places]
        self.write({"commands": form.described(), "roots": roots, "xsrf": self.jobs.guard.xsrf})

    async def post(self) -> None:
        fields = {name: self.get_body_argument(name) for name in self.request.body_arguments}
        await self.submit(lambda: form.read(fields, self.jobs.roots))


class _List(_Handler):
    def get(self) -> None:
        newest = sorted(self.jobs.all.values(), key=lambda job: job.submitted, reverse=True)
        records = [job.record() for job in newest[:MOST_LISTED]]
        self.write({"jobs": records, "workers": len(self.scheduler.workers)})


class _Job(_Handler):
    async def get(self, id: str) -> None:
        job = self.job(id)
        # The record is taken first, so that an ended job is never shown without its last events.
        record, ended = job.record(), job.ended
        view = await to_thread(job.events.view, self.get_query_argument("search", ""), ended)
        finished = record["state"] in ("done", "failed")
        report = finished and bool(await to_thread(self.report, job, SIGNED_BYTES))
        self.write({**record, **view, "ended": ended, "report": report})


class _Cancel(_Handler):
    def post(self, id: str) -> None:
        self.jobs.cancel(self.job(id))
        self.write(self.job(id).record())


class _Retry(_Handler):
    async def post(self, id: str) -> None:
        job = self.job(id)
        if not job.ended:
            raise self.refusal(409, "the job has not ended; cancel it first")
        await self.submit(lambda: job.order.checked(self.jobs.roots))


class _Report(_Handler):
    async def get(self, id: str) -> None:
        content = await to_thread(self.report, self.job(id))
        if not content:
            raise self.refusal(404, "this job has no report")
        self.set_header("Content-Security-Policy", _REPORT_POLICY)
        self.write(content)


_ID = r"/jobs/(\d[\w-]+)"
routes: list[tuple[str, type, dict[str, Any]]] = [
    ("/jobs", Page, {}),
    (r"/jobs/(jobs\.js|jobs\.css|report\.css)", _Asset, {}),
    ("/jobs/form", _Form, {}),
    ("/jobs/list", _List, {}),
    (_ID, _Job, {}),
    (f"{_ID}/cancel", _Cancel, {}),
    (f"{_ID}/retry", _Retry, {}),
    (f"{_ID}/report", _Report, {}),
]
