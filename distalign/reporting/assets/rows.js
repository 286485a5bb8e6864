// A table's rows of subjects, however many. They are one stop for Tab, and arrows move among them.
import { element, fill } from "dom";

const AT_ONCE = 500;

// Worst first.
export const VERDICTS = ["error", "out of date", "not yet reached", "failed", "doubtful", "good"];

export const linkTo = (row) => `#${new URLSearchParams({ subject: row.name })}`;

export function matching(rows, text) {
  const sought = text.trim().toLowerCase();
  const said = (row) => [row.name, row.verdict, ...row.reasons].join(" ").toLowerCase();
  return rows.filter((row) => said(row).includes(sought));
}

export class SubjectRows {
  #rows = [];
  #stop = null;
  #nearEnd = new IntersectionObserver((seen) => {
    if (seen.some((one) => one.isIntersecting)) this.extend(this.body.rows.length + AT_ONCE);
  });

  // `cells(row, link)` gives a row's cells. With `follow`, an arrow also opens the subject.
  constructor(body, cells, follow = false) {
    Object.assign(this, { body, cells });
    body.onclick = ({ target }) => {
      if (!target.closest("a") && getSelection().isCollapsed) {
        const link = target.closest("tr")?.querySelector("a");
        link?.focus();
        link?.click();
      }
    };
    body.onkeydown = (event) => {
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      const next = step && body.rows[event.target.closest("tr").sectionRowIndex + step];
      if (!next) return;
      event.preventDefault();
      this.#makeStop(next).focus();
      if (follow) this.#stop.click();
    };
  }

  show(rows) {
    this.#rows = rows;
    fill(this.body);
    this.extend(AT_ONCE);
    if (rows.length) this.#makeStop(this.body.rows[0]);
  }

  // Draws the first `count` rows. The others follow as the reader comes near them.
  extend(count = Infinity) {
    for (const row of this.#rows.slice(this.body.rows.length, count)) {
      const link = element("a", { href: linkTo(row), tabIndex: -1 }, row.name);
      this.body.append(element("tr", this.cells(row, link)));
    }
    this.#nearEnd.disconnect();
    if (this.body.rows.length < this.#rows.length) this.#nearEnd.observe(this.body.lastChild);
  }

  // Marks the open subject's row, and gives it if it is among those shown.
  mark(row) {
    const place = this.#rows.indexOf(row);
    this.body.querySelector("[aria-current]")?.removeAttribute("aria-current");
    this.extend(place + 1);
    const line = this.body.rows[place];
    if (line) {
      line.ariaCurrent = "true";
      this.#makeStop(line);
    }
    return line;
  }

  #makeStop(line) {
    if (this.#stop) this.#stop.tabIndex = -1;
    this.#stop = line.querySelector("a");
    this.#stop.tabIndex = 0;
    return this.#stop;
  }
}
