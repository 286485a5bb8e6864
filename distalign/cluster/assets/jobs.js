// The list of jobs, and the choice between the form and one job, which the address holds.
import { badge, byId, counted, dated, element, quiet } from "./dom.js";
import { drawForm, setUpForm } from "./form.js";
import { asUnknown, drawJob, stateOf, titleOf, update } from "./job.js";
import { get, latestOnly, post, Unreachable } from "./server.js";

const POLL_MS = 1000;
const chosen = () => location.hash.slice(1);
let seen = { list: { jobs: [] }, job: null };

function tell(id, text) {
  Object.assign(byId(id), { textContent: text, hidden: !text });
}

const command =
  (verb) =>
  async ({ target }) => {
    target.disabled = true; // a double click must not make two jobs
    try {
      location.hash = (await post(`${chosen()}/${verb}`)).id;
      await refresh();
    } catch (error) {
      tell("problem", error.message);
    }
    target.disabled = false;
  };

const actions = {
  cancel: command("cancel"),
  retry: command("retry"),
  prepare(order) {
    drawForm(order);
    location.hash = "";
  },
};

function listRow(job) {
  const current = job.id === chosen() ? "true" : null;
  const link = element("a", { href: `#${job.id}` }, titleOf(job));
  return element(
    "tr",
    { onclick: () => link.click(), ariaCurrent: current },
    element("td", link, quiet(dated(job.submitted))),
    element("td", badge(stateOf(job))),
  );
}

function draw(jobs, job) {
  update("jobs", [chosen(), jobs], () => jobs.map(listRow));
  byId("job").hidden = job?.id !== chosen();
  if (!byId("job").hidden) drawJob(job, actions);
}

// An ended job is asked for again only when the list changes, as its report may have been replaced.
const look = latestOnly(async () => {
  const list = await get("list");
  const search = byId("search").value;
  const key = JSON.stringify([chosen(), search, list.jobs]);
  if (!chosen() || (key === seen.key && seen.job?.ended)) return { ...seen, list };
  try {
    return { list, key, job: await get(encodeURIComponent(chosen()), { search }) };
  } catch (error) {
    if (error instanceof Unreachable) throw error;
    return { list, job: null, refusal: error.message };
  }
});

async function refresh() {
  try {
    seen = (await look()) ?? seen;
    const { workers, jobs } = seen.list;
    tell("offline", chosen() ? (seen.refusal ?? "") : "");
    tell("cluster", workers ? counted(workers, "worker") : "No workers now: jobs wait for one");
    draw(jobs, seen.job);
  } catch (error) {
    if (!(error instanceof Unreachable)) throw error;
    tell("offline", error.message);
    tell("cluster", "Not connected");
    draw(seen.list.jobs.map(asUnknown), seen.job && asUnknown(seen.job));
  }
}

function navigate() {
  tell("problem", "");
  byId("form").hidden = Boolean(chosen());
  byId("job").hidden = true;
  byId("search").value = "";
  scrollTo(0, 0);
  return refresh();
}

setUpForm(await get("form"));
byId("new").onclick = () => actions.prepare();
byId("search").oninput = refresh;
addEventListener("hashchange", navigate);
await navigate();
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  if (!document.hidden) await refresh();
}
