// The cohort: what is amiss, how each measure is spread, and a sortable table.
import { chart, extent } from "charts";
import { badge, byId, counted, element, fill, toneOf } from "dom";
import { formatted, heading, inUnit } from "measures";
import { linkTo, matching, SubjectRows, VERDICTS } from "rows";

const MOST_NAMED = 8;
const FEWEST_FOR_HISTOGRAMS = 5;
const BARS = 16;
const COLOURS = { failed: "bad", doubtful: "warm", good: "good" };
const MEANINGS = {
  error: "with no result",
  "out of date": "out of date, so do not use their results",
  "not yet reached": "not yet reached, so the cohort is incomplete",
  failed: "failed, so do not measure on their results",
  doubtful: "doubtful, so look before you use their results",
};

function warning(tone, rows, meaning) {
  if (!rows.length) return null;
  const names = rows
    .slice(0, MOST_NAMED)
    .map((row, k) => [k ? ", " : ": ", element("a", { href: linkTo(row) }, row.name)]);
  const others = rows.length > MOST_NAMED && ` and ${rows.length - MOST_NAMED} more`;
  const count = element("b", counted(rows.length, "subject"));
  return element(`p.notice.${toneOf(tone)}`, count, ` ${meaning}`, names, others);
}

function warnings(rows) {
  const withVerdict = (verdict) => rows.filter((row) => row.verdict === verdict);
  const apart = rows.filter((row) => row.ownSettings);
  return [
    Object.entries(MEANINGS).map(([word, meaning]) => warning(word, withVerdict(word), meaning)),
    warning("warning", apart, "with settings of their own"),
  ];
}

// Each bar is divided by verdict.
function histogram({ title, value }, rows) {
  const known = rows.filter((row) => value(row) !== null);
  const range = extent(known.map(value));
  const width = (range[1] - range[0]) / BARS;
  const counts = Array(BARS).fill(0);
  const bars = Object.entries(COLOURS).map(([verdict, colour]) => {
    const below = [...counts];
    for (const row of known.filter((one) => one.verdict === verdict)) {
      counts[Math.min(Math.floor((value(row) - range[0]) / width), BARS - 1)]++;
    }
    const left = (bar) => range[0] + bar * width;
    return [counts.map((top, bar) => [left(bar), below[bar], left(bar + 0.9), top]), colour];
  });
  const y = { range: [0, Math.max(...counts)], title: "subjects", step: 1 };
  const draw = (plot) => bars.map((own) => plot.boxes(...own));
  return element("div.card", chart(110, { range, title }, y, draw));
}

// The measures that some subject has, each with its value in a row.
function measured(measures, rows) {
  const columns = measures.map((measure, k) => ({
    title: heading(measure),
    value: (row) => inUnit(measure, row.figures[k]),
    decimals: measure.decimals,
  }));
  return columns.filter(({ value }) => rows.some((row) => value(row) !== null));
}

// `rows` come in natural order, which ties keep. What was not measured comes last either way.
function sorted(rows, value, sign) {
  const unknown = rows.filter((row) => value(row) === null);
  const known = rows.filter((row) => value(row) !== null);
  return [...known.sort((a, b) => sign * (value(a) - value(b))), ...unknown];
}

export function drawCohort(measures, rows) {
  const numbers = measured(measures, rows);
  const places = new Map(rows.map((row, place) => [row, place]));
  const columns = [
    { title: "subject", value: (row) => places.get(row) },
    { title: "verdict", value: (row) => VERDICTS.indexOf(row.verdict) },
    ...numbers,
  ];
  const search = byId("cohort").querySelector("input");
  const table = new SubjectRows(byId("table").querySelector("tbody"), (row, link) => [
    element("td", link),
    element("td", badge(row.verdict)),
    numbers.map(({ value, decimals }) => element("td.number", formatted(value(row), decimals))),
    element("td", row.reasons.join("; ")),
  ]);
  const order = { column: 0, sign: 1 };

  function update() {
    const found = matching(rows, search.value);
    table.show(sorted(found, columns[order.column].value, order.sign));
    heads.forEach((head, k) => {
      head.ariaSort = k !== order.column ? null : order.sign > 0 ? "ascending" : "descending";
    });
    const filtered = `${found.length} of ${rows.length} subjects match “${search.value}”.`;
    byId("matching").textContent = search.value ? filtered : "";
  }

  const heads = columns.map((column, k) => {
    const onclick = () => {
      Object.assign(order, { column: k, sign: order.column === k ? -order.sign : 1 });
      update();
    };
    const kind = numbers.includes(column) ? "th.number" : "th";
    return element(kind, element("button", { onclick }, column.title));
  });
  fill(byId("table").querySelector("thead tr"), heads, element("th", "reasons"));
  fill(byId("warnings"), warnings(rows));
  const varying = numbers.filter(({ value }) => new Set(rows.map(value)).add(null).size > 2);
  if (rows.length >= FEWEST_FOR_HISTOGRAMS) {
    fill(
      byId("histograms"),
      varying.map((column) => histogram(column, rows)),
    );
  }
  for (const id of ["warnings", "histograms"]) byId(id).hidden = !byId(id).hasChildNodes();
  search.oninput = update;
  addEventListener("beforeprint", () => table.extend());
  matchMedia("print").addEventListener("change", () => table.extend());
  update();
}
