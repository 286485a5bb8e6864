// Building blocks of the report and the Jobs page. Strings only ever become text nodes.

export const byId = (id) => document.getElementById(id);

// An element from "tag.class.class", its properties if it has any, and its children.
export function element(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  if (parts[0]?.constructor === Object) Object.assign(node, parts.shift());
  return fill(node, ...parts);
}

// Replaces a node's children. Lists are flattened, and null, undefined and false are left out.
export function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child !== null && child !== undefined && child !== false) node.append(child);
  }
  return node;
}

export const quiet = (...children) => element("p.quiet", ...children);

// The class that colours a verdict or a state.
export const toneOf = (word) => word.replaceAll(" ", "-");

export const badge = (word) => element(`span.verdict.${toneOf(word)}`, word);

export const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

export const counted = (count, one, many = `${one}s`) => `${count} ${count === 1 ? one : many}`;

// A list of sentences that stands out in the colour of `word`, or null if there are none.
export function notice(word, sentences) {
  if (!sentences.length) return null;
  return element(
    `ul.notice.${toneOf(word)}`,
    sentences.map((sentence) => element("li", sentence)),
  );
}

// Tiles from [title, value] pairs. Those with no value are left out.
export function figures(pairs) {
  const tile = ([title, value]) => element("div.figure", element("b", value), quiet(title));
  return element("div.figures", pairs.filter(([, value]) => value !== null).map(tile));
}

export function card(title, about, ...children) {
  return element("section.card", element("h3", title), children, quiet(about));
}

export function fullCard(...parts) {
  const node = card(...parts);
  node.classList.add("full");
  return node;
}

export function slider(name, min, max, value, step = 1) {
  return element("input", { type: "range", ariaLabel: name, min, max, step, value });
}

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

// A local date and time that cannot be misread, as 2027-01-31 14:05.
export function dated(iso) {
  return new Date(iso).toLocaleString("sv-SE", { dateStyle: "short", timeStyle: "short" });
}
