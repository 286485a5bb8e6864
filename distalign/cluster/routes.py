"""The Jobs page's HTTP routes. Whatever touches a disk or a store runs on a thread."""

from __future__ import annotations

from asyncio import to_thread
from collections.abc import Callable
from dataclasses import asdict
from importlib.resources import files
from typing import Any, TypeVar, cast
from urllib.parse import quote

from distributed import Scheduler
from tornado.web import Finish, HTTPError, RequestHandler

from distalign.cluster import form, job_files
from distalign.cluster.browsing import completions
from distalign.cluster.guard import KeyedHandler, matches_secret
from distalign.cluster.job import Job
from distalign.cluster.jobs import Jobs
from distalign.cluster.next_steps import next_steps
from distalign.cluster.order import FieldError, Order
from distalign.cluster.preflight import proposed_output, remarks_on
from distalign.errors import DistalignError
from distalign.reporting import page, pictures

T = TypeVar("T")
MOST_LISTED = 200
_OF_THE_REPORT = ("base.css", "dom.js")  # the assets that the two pages share
_PAGE_POLICY = "default-src 'self'; base-uri 'none'; frame-ancestors 'self'"
# With an origin of its own and no network, a report cannot act as the user.
_REPORT_POLICY = (
    "sandbox allow-scripts allow-modals; default-src 'none'; img-src data:; "
    "style-src 'unsafe-inline'; script-src 'unsafe-inline' data: 'self'"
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
        if self.request.method != "GET" and not matches_secret(field, self.jobs.guard.xsrf):
            raise self.refusal(403, "the form's _xsrf field is missing or old; reload the page")

    def refusal(self, status: int, message: str) -> Finish:
        self.set_status(status)
        return Finish({"error": message})

    def job(self, id: str) -> Job:
        if id not in self.jobs.all:
            raise self.refusal(404, f"there is no job {id}")
        return self.jobs.all[id]

    async def attempt(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call it on a thread. A user's mistake is answered as one."""
        try:
            return await to_thread(function, *arguments)
        except (DistalignError, OSError) as error:
            self.set_status(400)
            raise Finish(_problem(error)) from None

    async def order(self) -> Order:
        """The one in the form that was posted, not yet checked."""
        names = self.request.body_arguments
        return await self.attempt(
            form.read, {n: "\n".join(self.get_body_arguments(n)) for n in names}
        )

    async def own_file(self, id: str, what: str) -> tuple[str, bytes]:
        if found := await to_thread(job_files.own_file, self.job(id), what, self.jobs.roots):
            return found
        self.set_status(404)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        raise Finish(f"This job wrote no {what}, or it has since been replaced or removed.\n")


def _problem(error: Exception) -> dict[str, Any]:
    field = error.field if isinstance(error, FieldError) else None
    return {"error": form.in_form_words(str(error)), "field": field}


class Page(_Handler):
    def get(self) -> None:
        self.write(files("distalign.cluster").joinpath("assets/jobs.html").read_bytes())


class _Asset(_Handler):
    def get(self, name: str) -> None:
        package = "reporting" if name in _OF_THE_REPORT else "cluster"
        if not (asset := files(f"distalign.{package}") / "assets" / name).is_file():
            raise HTTPError(404)
        self.set_header("Content-Type", "text/css" if name.endswith("css") else "text/javascript")
        self.write(asset.read_bytes())


class _Form(_Handler):
    def get(self) -> None:
        roots = [place.url for place in self.jobs.roots.places]
        self.write({"commands": form.described(), "roots": roots, "xsrf": self.jobs.guard.xsrf})

    async def post(self) -> None:
        order = await self.attempt((await self.order()).checked, self.jobs.roots)
        await self.attempt(remarks_on, order, self.jobs.pending())
        self.write((await self.jobs.submit(order)).record())


class _Check(_Handler):
    async def post(self) -> None:
        """What submitting the form would meet with, and an output for it."""
        order, roots, pending = await self.order(), self.jobs.roots, self.jobs.pending()
        answer: dict[str, Any] = {"output": await to_thread(proposed_output, order, roots, pending)}
        try:
            answer["remarks"] = await to_thread(lambda: remarks_on(order.checked(roots), pending))
        except (DistalignError, OSError) as error:
            answer |= _problem(error)
        self.write(answer)


class _Browse(_Handler):
    async def get(self) -> None:
        typed = self.get_query_argument("path", "")
        self.write(await self.attempt(completions, typed, self.jobs.roots))


class _List(_Handler):
    def get(self) -> None:
        newest = sorted(self.jobs.all.values(), key=lambda job: job.submitted, reverse=True)
        records = [job.record() for job in newest[:MOST_LISTED]]
        self.write({"jobs": records, "workers": len(self.scheduler.workers)})


class _Job(_Handler):
    async def get(self, id: str) -> None:
        job, search = self.job(id), self.get_query_argument("search", "")
        # The record is taken first, so that an ended job is never shown without its last events.
        record = job.record() | {"awaits": [one.record() for one in self.jobs.awaited_by(job)]}
        self.write(record | await to_thread(self._view, job, search, job.ended))

    def _view(self, job: Job, search: str, ended: bool) -> dict[str, Any]:
        view = job.events.view(search, ended, job.order.is_dry)
        for what in ("report", "table"):
            view[what] = job_files.standing(job, what, self.jobs.roots)
        fruitful = not ended or job.events.finished()
        steps = list(map(asdict, next_steps(job.order))) if fruitful else []
        return view | {"next": steps, "log": job.end_of_log() if ended else ""}


class _Cancel(_Handler):
    def post(self, id: str) -> None:
        self.jobs.cancel(self.job(id))
        self.write(self.job(id).record())


class _Retry(_Handler):
    async def post(self, id: str) -> None:
        job = self.job(id)
        if not job.ended:
            raise self.refusal(409, "the job has not ended; cancel it first")
        order, redone = await self.attempt(job.second_attempt, self.jobs.roots)
        self.write((await self.jobs.submit(order, redone)).record())


class _Table(_Handler):
    async def get(self, id: str) -> None:
        name, content = await self.own_file(id, "table")
        self.set_header("Content-Type", "text/csv; charset=utf-8")
        self.set_header("Content-Disposition", f"attachment; filename*=UTF-8''{quote(name)}")
        self.write(content)


class _Report(_Handler):
    async def get(self, id: str) -> None:
        _, content = await self.own_file(id, "report")
        self.set_header("Content-Security-Policy", _REPORT_POLICY)
        self.write(page.with_pictures_at(content, f"pictures/{self.jobs.guard.key_to(id)}"))


class _Pictures(_Handler, KeyedHandler):
    """A sandboxed report sends no cookie, so the key that it was given admits it."""

    async def get(self, id: str, key: str, name: str) -> None:
        self.request.uri = f"/jobs/{id}/pictures"  # keeps the key out of the access log
        if not matches_secret(key, self.jobs.guard.key_to(id)):
            raise HTTPError(403)
        content = await to_thread(job_files.pictures_file, self.job(id), name, self.jobs.roots)
        if content is None:
            raise HTTPError(404)
        self.set_header("Content-Type", "text/javascript")
        self.write(content)


_ID = r"/jobs/(\d[\w-]+)"
routes: list[tuple[str, type, dict[str, Any]]] = [
    ("/jobs", Page, {}),
    (r"/jobs/([a-z]+\.(?:js|css))", _Asset, {}),
    ("/jobs/form", _Form, {}),
    ("/jobs/check", _Check, {}),
    ("/jobs/browse", _Browse, {}),
    ("/jobs/list", _List, {}),
    (_ID, _Job, {}),
    (f"{_ID}/cancel", _Cancel, {}),
    (f"{_ID}/retry", _Retry, {}),
    (f"{_ID}/table", _Table, {}),
    (f"{_ID}/report", _Report, {}),
    (rf"{_ID}/pictures/(\w+)/({pictures.FILE})", _Pictures, {}),
]
