// The run's heading, and the choice between the cohort and one subject, which the address holds.
import { drawCohort } from "cohort";
import { badge, byId, counted, dated, element, fill, notice, quiet } from "dom";
import { matching, SubjectRows, VERDICTS } from "rows";
import { closeSubject, drawSubject } from "subject";

const run = JSON.parse(byId("about").textContent);
const rows = JSON.parse(byId("rows").textContent);

function tally() {
  const counts = VERDICTS.toReversed()
    .map((word) => [rows.filter((row) => row.verdict === word).length, word])
    .filter(([count]) => count)
    .map(([count, word]) => `${count} ${word === "error" ? "with no result" : word}`);
  return `${counted(rows.length, "subject")}: ${counts.join(", ")}`;
}

function made() {
  const versions = run.versions.length ? run.versions : [run.reportedBy];
  const other = !versions.includes(run.reportedBy) ? `, reported by ${run.reportedBy}` : "";
  return `${run.dateOf} ${dated(run.date)} · distalign ${versions.join(" and ")}${other}`;
}

// Those that differ from their defaults are bold.
function setting({ name, value, chosen }, place) {
  const shown = { true: "yes", false: "no" }[value] ?? [value].flat().join(" ");
  const text = `${name.replaceAll("_", " ")}: ${shown}`;
  return [place ? " · " : "Settings · ", element(chosen ? "b" : "span", text)];
}

const worstFirst = VERDICTS.flatMap((word) => rows.filter((row) => row.verdict === word));
const search = byId("opened").querySelector("input");
const list = new SubjectRows(
  byId("list").tBodies[0],
  (row, link) => [
    element("td", link, quiet(row.reasons.join("; "))),
    element("td", badge(row.verdict)),
  ],
  true,
);
let current;

function navigate() {
  const name = new URLSearchParams(location.hash.slice(1)).get("subject");
  current = rows.length === 1 && name === null ? rows[0] : rows.find((row) => row.name === name);
  byId("opened").hidden = !current;
  byId("cohort").hidden = Boolean(current);
  byId("back").hidden = !current || rows.length === 1;
  byId("unknown")?.remove();
  if (current) {
    list.mark(current)?.scrollIntoView({ block: "nearest" });
    drawSubject(current, rows.indexOf(current), run.measures);
    if (!byId("list").contains(document.activeElement)) byId("subject").focus();
  } else {
    closeSubject();
    if (name !== null) {
      const unknown = notice("warning", [`This report has no subject “${name}”.`]);
      byId("cohort").prepend(Object.assign(unknown, { id: "unknown" }));
    }
  }
  scrollTo(0, 0);
}

byId("tally").textContent = tally();
byId("made").textContent = made();
fill(byId("settings"), run.settings.map(setting));
drawCohort(run.measures, rows);
list.show(worstFirst);
byId("opened").classList.toggle("alone", rows.length === 1);
search.oninput = () => {
  list.show(matching(worstFirst, search.value));
  list.mark(current);
};
addEventListener("hashchange", navigate);
navigate();
