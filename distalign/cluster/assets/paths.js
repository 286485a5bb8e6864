// A field for a path, which offers what lies under the roots as the user types or browses.
import { element, fill } from "./dom.js";
import { get, latestOnly } from "./server.js";

const PLAIN_MARKS = ["folder", "up", "root", ""];
let lists = 0;

function option(entry, id) {
  const mark = PLAIN_MARKS.includes(entry.mark) ? "span.quiet" : "span.verdict";
  return element(
    "li",
    { id, role: "option" },
    element("span", entry.name),
    element(mark, entry.mark),
  );
}

// With `eager`, the list opens as the user types, and not only on Browse or the down arrow.
export function pathField(properties, eager = true) {
  const list = element("ul", {
    id: `paths-${++lists}`,
    role: "listbox",
    tabIndex: -1,
    hidden: true,
  });
  const input = element("input", { role: "combobox", autocomplete: "off", ...properties });
  input.spellcheck = false;
  input.setAttribute("aria-controls", list.id);
  const ask = latestOnly((path) => get("browse", { path }).catch((error) => ({ error })));
  let entries = [];
  let active = -1;
  let wanted = false;

  function close() {
    wanted = false;
    list.hidden = true;
    input.ariaExpanded = "false";
    input.removeAttribute("aria-activedescendant");
  }

  async function open(path) {
    wanted = true;
    const answer = await ask(path);
    if (!answer || !wanted) return;
    entries = answer.entries ?? [];
    // Nothing is left to offer. If the path matches nothing, the field's own check says so.
    if (entries.every((entry) => [path, `${path}/`].includes(entry.path))) return close();
    active = -1;
    const options = entries.map((entry, k) => option(entry, `${list.id}-${k}`));
    fill(
      list,
      options,
      answer.more && element("li.quiet", "There are more; type a part of the name."),
    );
    list.hidden = false;
    list.scrollTop = 0;
    input.ariaExpanded = "true";
  }

  function choose(entry) {
    input.value = entry.path;
    input.dispatchEvent(new Event("input", { bubbles: true }));
    if (entry.opens) open(entry.path);
    else close();
  }

  function highlight(place) {
    active = (place + entries.length) % entries.length;
    for (const [k, item] of [...list.children].entries()) item.ariaSelected = k === active;
    input.setAttribute("aria-activedescendant", list.children[active].id);
    list.children[active].scrollIntoView({ block: "nearest" });
  }

  const browse = () => open(input.value.replace(/[^/]*$/, ""));
  input.oninput = (event) => event.isTrusted && (eager || wanted) && open(input.value);
  input.onclick = () => eager && !input.value && browse();
  input.onblur = close;
  input.onkeydown = (event) => {
    if (event.key === "ArrowDown" && list.hidden) browse();
    else if (list.hidden) return;
    else if (event.key === "ArrowDown") highlight(active + 1);
    else if (event.key === "ArrowUp") highlight(Math.max(active, 0) - 1);
    else if (event.key === "Enter" && active >= 0) choose(entries[active]);
    else if (event.key === "Enter" || event.key === "Escape") close();
    else return;
    event.preventDefault();
  };
  const button = element("button", { type: "button" }, "Browse");
  button.onclick = () => {
    input.focus();
    if (list.hidden) browse();
    else close();
  };
  // The focus stays in the field.
  list.onmousedown = button.onmousedown = (event) => event.preventDefault();
  list.onclick = ({ target }) => {
    const entry = entries[[...list.children].indexOf(target.closest("li"))];
    if (entry) choose(entry);
  };
  close();
  return element("div.line", element("div.path", input, list), button);
}

// Fields for one path or more. Empty ones are not read.
export function pathFields(properties, values, noun) {
  const { id, ...others } = properties;
  const fields = values.map((value, k) => pathField({ ...others, ...(k ? {} : { id }), value }));
  const more = element("a.quiet", { href: "#" }, `Add another ${noun}`);
  more.onclick = (event) => {
    event.preventDefault();
    more.before(pathField({ ...others, ariaLabel: `Another ${noun}` }));
    more.previousSibling.querySelector("input").focus();
  };
  return [fields, more];
}
