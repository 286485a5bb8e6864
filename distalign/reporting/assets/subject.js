// One subject: its verdict and warnings, and then its sections, which the verb's panel draws.
import { badge, byId, element, figures, fill, notice, quiet } from "dom";
import { formatted, inUnit } from "measures";
import { panel } from "panel";

const FOLDER = document.querySelector("meta[name=pictures]").content;

// [stack, section] pairs, from the page itself or from the folder beside it.
function sectionsOf(row, place) {
  if (!row.pictures) return JSON.parse(byId(`sections-${place}`)?.textContent ?? "[]");
  return new Promise((resolve) => {
    const script = element("script", { src: `${FOLDER}/${row.pictures}` });
    script.onload = script.onerror = () => {
      script.remove();
      resolve(script.sections);
    };
    document.head.append(script);
  });
}

function section([stack, data], measures) {
  const value = (one) => formatted(inUnit(one, data.quality[one.key]), one.decimals, one.unit);
  return [
    stack !== "" && element("h2", `Stack ${stack}`),
    notice("note", data.warnings ?? []),
    figures(measures.map((measure) => [measure.title, value(measure)])),
    panel(data),
    quiet(data.notes.join(" ")),
  ];
}

let opened = null;

export function closeSubject() {
  opened = null;
  fill(byId("subject"));
}

export async function drawSubject(row, place, measures) {
  opened = row;
  const top = [
    element("header.line", element("h2", row.name), badge(row.verdict), quiet(row.summary)),
    notice(row.verdict, row.reasons),
  ];
  fill(byId("subject"), top);
  const sections = await sectionsOf(row, place);
  if (opened !== row) return;
  const lost = `Its pictures are missing. They belong in the folder ${decodeURIComponent(FOLDER)},
    beside this page. “distalign report” writes them again.`;
  const drawn = sections?.map((own) => section(own, measures)) ?? notice("warning", [lost]);
  fill(byId("subject"), top, drawn);
}
