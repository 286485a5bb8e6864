// Charts as SVG. Their colours are the style sheet's, so they print dark on white.
import { element, fill } from "dom";

const MARGIN = { left: 48, right: 12, top: 8, bottom: 38 };
const WIDTH_UNTIL_MEASURED = 190;
const SHADES = 24;
const TICK_SPACING = { x: 45, y: 24 }; // the fewest pixels from one to the next
const HALF_BAR = 0.38; // of the step between bars

export function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return fill(node, ...children);
}

// A colour from the name of one of the style sheet's, or from a share: blue, green, then yellow.
export function ink(colour) {
  if (typeof colour === "string") return `var(--${colour})`;
  return `hsl(${235 - 185 * colour} 70% ${58 - 12 * Math.sin(Math.PI * colour)}%)`;
}

export function extent(values, margin = 0) {
  const known = values.filter((value) => value !== null);
  if (!known.length) return [0, 1];
  const low = known.reduce((a, b) => Math.min(a, b));
  const high = known.reduce((a, b) => Math.max(a, b));
  const room = (high - low) * margin + (high === low ? 0.5 : 0);
  return [low - room, high + room];
}

// The range of an axis with a place for each of `count` numbered things.
export const places = (count) => [-0.5, count - 0.5];

// The least of 1, 2 and 5 times a power of ten that is no less than `rough`.
export function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
}

function ticks({ range, step: least = 0 }, most) {
  const [low, high] = extent(range);
  const step = roundStep(Math.max((high - low) / most, least));
  const marks = [];
  for (let k = Math.ceil(low / step); k * step <= high; k++) marks.push(+(k * step).toPrecision(6));
  return marks;
}

function scale([from, to], start, end) {
  return (value) => +(start + ((value - from) / (to - from)) * (end - start)).toFixed(1);
}

// What a chart's `draw` is given. Points are [x, y], and boxes [x, y, x, y], in the axes' units.
class Plot {
  constructor(x, y) {
    Object.assign(this, { x, y });
  }

  line(points, colour, width = 1) {
    const d = points.map(([x, y], k) => `${k ? "L" : "M"}${this.x(x)} ${this.y(y)}`).join("");
    return this.#stroked(d, colour, width);
  }

  dots(points, colour, size = 4) {
    const d = points.map(([x, y]) => `M${this.x(x)} ${this.y(y)}h0`).join("");
    return this.#stroked(d, colour, size);
  }

  // Dots in the colour of a share that each has.
  shadedDots(points, shares) {
    const shadeOf = (k) => Math.round((shares[k] || 0) * SHADES);
    return Array.from({ length: SHADES + 1 }, (_, shade) => {
      const own = points.filter((_, k) => shadeOf(k) === shade);
      return this.dots(own, shade / SHADES);
    });
  }

  // A box that has an extent is at least a pixel across, however many there are.
  boxes(boxes, colour) {
    const side = (from, to) => (to - from < 0 ? -1 : 1) * Math.max(Math.abs(to - from), 1);
    const outline = ([x0, y0, x1, y1]) => {
      const [width, height] = [side(this.x(x0), this.x(x1)), side(this.y(y0), this.y(y1))];
      return y0 === y1 ? "" : `M${this.x(x0)} ${this.y(y0)}h${width}v${height}h${-width}z`;
    };
    return svg("path", { d: boxes.map(outline).join(""), style: `fill: ${ink(colour)}` });
  }

  // A bar from 0 for each [place, value].
  bars(values, colour) {
    return this.boxes(
      values.map(([x, y]) => [x - HALF_BAR, 0, x + HALF_BAR, y]),
      colour,
    );
  }

  #stroked(d, colour, width) {
    const style = `fill: none; stroke: ${ink(colour)}; stroke-linecap: round`;
    return svg("path", { d, style, "stroke-width": width });
  }
}

function axes({ x, y }, across, up, width, height) {
  const bottom = height - MARGIN.bottom;
  const text = (words, at, anchor = "middle") =>
    svg("text", { ...at, "text-anchor": anchor }, words);
  const rule = { x1: MARGIN.left, x2: width - MARGIN.right, style: `stroke: ${ink("line")}` };
  const xTicks = ticks(across, (width - MARGIN.left) / TICK_SPACING.x).map((mark) =>
    text(across.label?.(mark) ?? mark, { x: x(mark), y: bottom + 12 }),
  );
  const yTicks = ticks(up, bottom / TICK_SPACING.y).map((mark) => [
    svg("line", { ...rule, y1: y(mark), y2: y(mark) }),
    text(up.label?.(mark) ?? mark, { x: MARGIN.left - 6, y: y(mark) }, "end"),
  ]);
  return [
    svg("g", { class: "x-ticks" }, xTicks),
    svg("g", { class: "y-ticks" }, yTicks),
    text(across.title, { x: (MARGIN.left + width - MARGIN.right) / 2, y: height - 8 }),
    text(up.title, { x: -bottom / 2, y: 8, transform: "rotate(-90)" }),
  ];
}

// An axis has a `range` and a `title`, and perhaps a least `step` and a `label` for its ticks.
// The chart is drawn again when its width changes, and by its `redraw`.
export function chart(height, across, up, draw) {
  const node = element("div.chart", { role: "img", ariaLabel: `${up.title} by ${across.title}` });
  let width = WIDTH_UNTIL_MEASURED;
  node.redraw = () => {
    const plot = new Plot(
      scale(across.range, MARGIN.left, width - MARGIN.right),
      scale(up.range, height - MARGIN.bottom, MARGIN.top),
    );
    const frame = { viewBox: `0 0 ${width} ${height}`, height };
    fill(node, svg("svg", frame, axes(plot, across, up, width, height), draw(plot)));
  };
  new ResizeObserver(() => {
    width = node.clientWidth || width;
    node.redraw();
  }).observe(node);
  node.redraw();
  return node;
}

// Points of one or two components. One component is spread out by `otherwise`, {title, values}.
export function scatter(points, otherwise, draw, height = 300) {
  const flat = (points[0] ?? []).length < 2;
  const placed = flat ? points.map(([x], k) => [x, otherwise.values[k]]) : points;
  const range = (axis) =>
    extent(
      placed.map((point) => point[axis]),
      0.05,
    );
  const up = { range: range(1), title: flat ? otherwise.title : "component 2" };
  return chart(height, { range: range(0), title: "component 1" }, up, (plot) => draw(plot, placed));
}

// A legend from [colour, text] pairs.
export function legend(entries) {
  const entry = ([colour, text]) =>
    element("span", element("span", { style: `color: ${ink(colour)}` }, "■ "), text);
  return element("p.line.quiet", entries.map(entry));
}
