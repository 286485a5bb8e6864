// One job: how it stands, what can be done next, its subjects, and then its notes and log.
import {
  badge,
  byId,
  capitalised,
  counted,
  dated,
  element,
  fill,
  notice,
  quiet,
  toneOf,
} from "./dom.js";

const DRY_RUN = "This is a dry run. It shows what would be done, and writes nothing.";
const KEPT = "Retry keeps the subjects that it finished.";

const isDry = (job) => job.order.values.dry_run === true;

export function titleOf(job) {
  const { command, inputs, output } = job.order;
  return `${isDry(job) ? "dry run: " : ""}${command} ${(output ?? inputs[0]).split("/").pop()}`;
}

// A dry run that has ended well has done nothing.
export const stateOf = (job) => (isDry(job) && job.state === "done" ? "dry run" : job.state);

// Fills a part of the page only if its data have changed, which keeps the focus and any selection.
export function update(id, data, draw) {
  const node = byId(id);
  const text = JSON.stringify(data);
  if (node.drawnFrom === text) return;
  const open = [...node.querySelectorAll("details[open]")].map((one) => one.dataset.key);
  fill(node, draw());
  node.drawnFrom = text;
  for (const one of node.querySelectorAll("details")) one.open = open.includes(one.dataset.key);
}

function folded(key, summary, lines) {
  const items = lines.map((line) => element("li", line));
  const node = element("details", element("summary", summary), element("ul.quiet", items));
  node.dataset.key = key;
  return node;
}

function heading(job, actions) {
  const button = (id, text, onclick) => element("button", { id, onclick }, text);
  const report = { id: "report", href: `jobs/${job.id}/report`, target: "_blank", rel: "noopener" };
  const { dry_run, ...values } = job.order.values;
  const known = job.state !== "unknown";
  return [
    element("h2", { id: "title" }, titleOf(job)),
    element("span", { id: "state" }, badge(stateOf(job))),
    known && !job.ended && button("cancel", "Cancel", actions.cancel),
    job.ended && job.state !== "done" && button("retry", "Retry", actions.retry),
    button("copy", "Edit as a new job", () => actions.prepare(job.order)),
    dry_run && button("real", "Run it", () => actions.prepare({ ...job.order, values })),
    job.table === "there" &&
      element("a.button", { href: `jobs/${job.id}/table` }, "Download table"),
    job.report === "there" && element("a.button.primary", report, "Open report"),
  ];
}

function standing(job) {
  const awaited = job.awaits.map((one) => [
    "It waits for ",
    element("a", { href: `#${one.id}` }, titleOf(one)),
    ", which uses the same store or folder.",
  ]);
  const cutShort = ["cancelled", "interrupted"].includes(job.state) && !isDry(job);
  const paragraph = (tone, ...words) => element(`p.notice.${toneOf(tone)}`, ...words);
  return [
    job.refusal !== "" && paragraph("error", job.refusal),
    cutShort && paragraph(job.state, `${job.reason} ${KEPT}`.trim()),
    isDry(job) && paragraph("dry run", DRY_RUN),
    notice("queued", awaited),
    job.report === "replaced" &&
      paragraph("note", "Its report has since been replaced by a later run's, or removed."),
  ];
}

function nextSteps(job, actions) {
  const steps = job.next.filter(({ command }) => command !== "report" || job.report === "replaced");
  const button = (order) =>
    element("button", { onclick: () => actions.prepare(order) }, capitalised(order.command));
  return steps.length > 0 && [quiet(job.ended ? "Next:" : "Queue next:"), steps.map(button)];
}

function subjectRow({ name, folder, state, share, message, earlier, notes }) {
  const result = [
    message,
    earlier && " (from an earlier run)",
    notes.length > 0 && folded(name, counted(notes.length, "note"), notes),
  ];
  return element(
    "tr",
    element("td", element("b", name), folder !== "" && quiet(folder)),
    element("td", badge(state)),
    element("td", state === "running" ? element("progress", { value: share }) : result),
  );
}

function topic({ topic, count, notes }) {
  if (!topic || count === 1) return element("p", notes[0]);
  const others = count > notes.length ? [`and ${count - notes.length} more`] : [];
  return folded(topic, `${counted(count, "note")}: ${topic}`, [...notes, ...others]);
}

function orderText({ order: { inputs, output, values }, submitted }) {
  const setting = ([name, value]) =>
    name.replaceAll("_", " ") + (value === true ? "" : `: ${[value].flat().join(" ")}`);
  const about = [dated(submitted), ...Object.entries(values).map(setting)].join(" · ");
  return `${inputs.join(", ")} → ${output ?? "nothing"}\n${about}`;
}

// `actions` has `cancel`, `retry`, and `prepare`, which opens the form with an order.
export function drawJob(job, actions) {
  const { id, state, tally, subjects, topics } = job;
  const count = ([word, number]) =>
    element(`div.figure.${toneOf(word)}`, element("b", number), quiet(word));
  update("heading", [id, state, job.report, job.table], () => heading(job, actions));
  update("order", id, () => orderText(job));
  update("standing", [id, state, job.refusal, job.awaits, job.report], () => standing(job));
  update("next", [id, job.ended, job.next, job.report], () => nextSteps(job, actions));
  update("counts", tally, () => Object.entries(tally).map(count));
  update("subjects", subjects, () => subjects.map(subjectRow));
  update("notes", topics, () => topics.length > 0 && [element("h3", "Notes"), topics.map(topic)]);
  Object.assign(byId("share"), { value: job.share, hidden: state !== "running" });
  byId("table").hidden = !Object.keys(tally).length;
  byId("more").textContent = job.more ? `There are ${job.more} more; search to find them.` : "";
  const log = byId("log");
  if (log.lastChild.textContent !== job.log) {
    log.lastChild.textContent = job.log;
    log.open = state === "interrupted";
  }
  log.hidden = !job.log;
}

// A job as it was last seen, without the claims that only a live cluster can back.
export function asUnknown(job) {
  if (job.ended) return job;
  const going = (state) => ["running", "waiting"].includes(state);
  const subjects = job.subjects?.map((one) =>
    going(one.state) ? { ...one, state: "unknown" } : one,
  );
  const tally = {};
  for (const [word, number] of Object.entries(job.tally ?? {})) {
    const shown = going(word) ? "unknown" : word;
    tally[shown] = (tally[shown] ?? 0) + number;
  }
  return { ...job, state: "unknown", subjects, tally, awaits: [], next: [] };
}
