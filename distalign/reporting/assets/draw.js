// Elements, canvases and charts. Strings only ever become text nodes.
"use strict";

const INK = { text: "#e6ebf2", quiet: "#94a1b2", line: "#29323f", accent: "#5cb8ff", warm: "#f0b849", bad: "#ff7b72" };

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter((child) => child !== null && child !== undefined));
  return node;
}

function card(size, title, about, ...children) {
  return element("section", `card ${size}`, element("h3", "", title), ...children, element("p", "quiet", about));
}

// A number as text, or null if it was not measured.
function shown(value, digits, unit = "") {
  return typeof value === "number" ? value.toFixed(digits) + unit : null;
}

function figures(pairs) {
  const known = pairs.filter(([, value]) => value !== null && value !== undefined);
  return element("div", "figures", ...known.map(([label, value]) =>
    element("div", "figure", element("b", "", value), element("span", "quiet", label))));
}

// A canvas that is drawn in CSS pixels, and again whenever its width changes.
function drawing(height, paint) {
  const canvas = element("canvas");
  canvas.style.height = `${height}px`;
  canvas.redraw = () => {
    const width = canvas.clientWidth, scale = window.devicePixelRatio;
    if (!width) return;
    canvas.width = width * scale;
    canvas.height = height * scale;
    const pen = canvas.getContext("2d");
    pen.scale(scale, scale);
    pen.font = "12px system-ui, sans-serif";
    paint(pen, width, height);
  };
  new ResizeObserver(canvas.redraw).observe(canvas);
  return canvas;
}

function label(pen, text, x, y, align = "center", colour = INK.quiet) {
  Object.assign(pen, { fillStyle: colour, textAlign: align, textBaseline: "middle" });
  if (pen.shadowBlur) Object.assign(pen, { lineWidth: 3, strokeStyle: "#000" }).strokeText(text, x, y);
  pen.fillText(text, x, y);
}

function dot(pen, x, y, radius, colour) {
  pen.fillStyle = colour;
  pen.beginPath();
  pen.arc(x, y, radius, 0, 7);
  pen.fill();
}

function extent(values, margin = 0) {
  const known = values.filter((value) => value !== null);
  const [low, high] = known.length ? [Math.min(...known), Math.max(...known)] : [0, 1];
  const room = (high - low) * margin + (high === low ? 0.5 : 0);
  return [low - room, high + room];
}

function ticks([low, high], most, least = 0) {
  const rough = Math.max((high - low) / most, least), power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const marks = [];
  for (let k = Math.ceil(low / step); k * step <= high; k++) marks.push(+(k * step).toPrecision(6));
  return marks;
}

// Draws a grid and its labels; gives the functions from data to canvas.
function axes(pen, width, height, across, up) {
  const left = 46, bottom = height - 36;
  const x = (value) => left + ((value - across.range[0]) / (across.range[1] - across.range[0])) * (width - left - 8);
  const y = (value) => bottom - ((value - up.range[0]) / (up.range[1] - up.range[0])) * (bottom - 8);
  for (const mark of ticks(up.range, 5, up.step)) {
    pen.fillStyle = INK.line;
    pen.fillRect(left, y(mark), width - left - 8, 1);
    label(pen, mark, left - 6, y(mark), "right");
  }
  for (const mark of ticks(across.range, width / 70, across.step)) label(pen, mark, x(mark), bottom + 12);
  label(pen, across.title, (left + width) / 2, height - 7);
  pen.save();
  pen.rotate(-Math.PI / 2);
  label(pen, up.title, -bottom / 2, 8);
  pen.restore();
  return [x, y];
}

// From blue through green to yellow, for a share from 0 to 1.
function ramp(share) {
  return `hsl(${235 - 185 * share} 75% ${62 - 8 * Math.sin(Math.PI * share)}%)`;
}

// Gives a function that paints one tile of a sprite, in its true proportions.
function tiles(sprite, [tallMm, wideMm], loaded) {
  const image = new Image();
  image.onload = loaded;
  image.src = sprite.url;
  return (pen, width, height, index) => {
    const scale = Math.min(width / wideMm, height / tallMm), w = wideMm * scale, h = tallMm * scale;
    const [column, line] = [index % sprite.across, Math.floor(index / sprite.across)];
    pen.imageSmoothingQuality = "high";
    if (image.complete) {
      pen.drawImage(image, column * sprite.pitch[0], line * sprite.pitch[1], ...sprite.size, (width - w) / 2, (height - h) / 2, w, h);
    }
    return scale;
  };
}

// The coronal, sagittal and axial tile of a sprite of squares. `mark(pen, plane, at)` may draw on
// each, where `at` takes shares of its side to the canvas.
function threePlanes(sprite, mm, tileOf, mark = () => {}) {
  const names = ["Coronal", "Sagittal", "Axial"], tile = tiles(sprite, mm, () => grid.redraw());
  const views = names.map((_, plane) => drawing(300, (pen, width, height) => {
    const side = mm[0] * tile(pen, width, height, tileOf(plane));
    mark(pen, plane, (across, down) => [width / 2 + (across - 0.5) * side, height / 2 + (down - 0.5) * side]);
  }));
  const grid = element("div", "pair maps", ...names.map((name) => element("p", "quiet", name)), ...views);
  grid.redraw = () => views.forEach((view) => view.redraw());
  return grid;
}

// A play button and a slider over `count` steps; it stops when it leaves the page.
function player(count, show) {
  const button = element("button", "play"), slider = element("input"), caption = element("output");
  Object.assign(slider, { type: "range", min: 0, max: count - 1, value: 0, ariaLabel: "Position" });
  let playing;
  const play = (wanted) => { playing = wanted; button.textContent = wanted ? "Pause" : "Play"; };
  const update = () => { caption.textContent = show(+slider.value); };
  const timer = setInterval(() => {
    if (!slider.isConnected) return clearInterval(timer);
    if (playing) { slider.value = (+slider.value + 1) % count; update(); }
  }, Math.min(4000 / count, 400));
  button.onclick = () => play(!playing);
  slider.oninput = () => { play(false); update(); };
  play(!matchMedia("(prefers-reduced-motion: reduce)").matches);
  queueMicrotask(update);
  return element("div", "controls", button, slider, caption);
}
