// Three linked planes through one or more layers, with zoom, a window, and steps that can play.
import { clamp, element, fill, slider } from "dom";
import { formatted } from "measures";
import { Plane } from "plane";
import { voxelsOf } from "volumes";

const CYCLE_MS = 4000;
const LONGEST_STEP_MS = 400;
const MOST_ZOOM = 8;

export const HOW_TO_MOVE = `Click or drag to move the cross-hair. After a click, the wheel or
  Page Up and Page Down go through the planes, and the arrow keys move within one.`;

function checkbox(title, checked, changed) {
  const onchange = ({ target }) => changed(target.checked);
  return element("label", element("input", { type: "checkbox", checked, onchange }), title);
}

export class Viewer {
  step = 0;
  zoom = 1;
  #turn = 0;
  #listeners = [];

  // `decorate(pen, plane, layer, size)` may draw on each picture.
  constructor({ space, layers, start, steps = [], outlines = [] }, { decorate, play } = {}) {
    Object.assign(this, { space, layers, steps, outlines, decorate, cursor: start });
    this.crossHair = space.planes.length > 1;
    this.shown = layers.map((layer) => !layer.hidden);
    this.planes = space.planes.map((about) => new Plane(this, about));
    this.grid = element(
      "div.planes",
      this.planes.map((plane) => plane.node),
    );
    this.position = element("output.position.quiet");
    this.node = element("div.viewer.column");
    const player = steps.length > 1 && this.#player(play);
    fill(this.node, player, this.#tools(), this.grid, this.position);
    this.#only(null);
    new ResizeObserver(() => this.show()).observe(this.grid);
  }

  onShow(listener) {
    this.#listeners.push(listener);
  }

  // Stops at a step, and perhaps at a voxel.
  stopAt(step, cursor = this.cursor) {
    this.play?.(false);
    this.show({ step, cursor });
  }

  // Applies changes to `step`, `cursor`, `zoom` or `window`, and draws.
  async show(changes = {}) {
    Object.assign(this, changes);
    this.cursor = this.cursor.map((place, axis) => clamp(place, 0, this.space.shape[axis] - 1));
    const turn = ++this.#turn;
    this.node.ariaBusy = "true";
    const [voxels, masks] = await Promise.all([
      Promise.all(this.layers.map((layer, k) => this.shown[k] && voxelsOf(layer, this.step))),
      Promise.all(this.outlines.map((layer) => voxelsOf(layer, 0))),
    ]);
    if (turn !== this.#turn) return;
    // All planes have one scale.
    const planes = this.planes.filter((plane) => !plane.node.hidden);
    const longest = (side) => Math.max(...planes.map((plane) => plane.length(plane[side])));
    for (const plane of planes) plane.draw(voxels, masks, [longest("across"), longest("down")]);
    this.position.value = this.#positionText();
    for (const listener of this.#listeners) listener();
    this.node.ariaBusy = "false";
  }

  #positionText() {
    const { names, shape, affine, frame, unit } = this.space;
    const voxel = names
      .map((name, axis) => `${name} ${this.cursor[axis]}`)
      .slice(shape[0] > 1 ? 0 : 1);
    const index = [...this.cursor.toReversed(), 1];
    const point = affine.map((row) => row.reduce((sum, step, k) => sum + step * index[k], 0));
    const place = `${point.map((value) => value.toFixed(1)).join(", ")} ${unit}`;
    return `Cross-hair at ${voxel.join(", ")} · ${frame ?? "x, y, z"}: ${place}`;
  }

  #player(playAtOnce) {
    const button = element("button.play");
    const position = slider("Position", 0, this.steps.length - 1, 0);
    const title = element("output");
    let playing;
    this.play = (wanted) => {
      playing = wanted;
      button.textContent = wanted ? "Pause" : "Play";
    };
    const timer = setInterval(
      () => {
        if (!button.isConnected) clearInterval(timer);
        else if (playing && this.node.ariaBusy === "false") {
          this.show({ step: (this.step + 1) % this.steps.length });
        }
      },
      Math.min(CYCLE_MS / this.steps.length, LONGEST_STEP_MS),
    );
    button.onclick = () => this.play(!playing);
    position.oninput = () => this.stopAt(+position.value);
    this.onShow(() => {
      position.value = this.step;
      title.value = position.ariaValueText = this.steps[this.step];
    });
    this.play(Boolean(playAtOnce) && !matchMedia("(prefers-reduced-motion: reduce)").matches);
    return element("div.player.line", button, position, title);
  }

  // Enlarges one plane, or with null shows all.
  #only(chosen) {
    this.planes.forEach((plane, k) => {
      plane.node.hidden = chosen !== null && k !== chosen;
    });
    this.grid.classList.toggle("single", chosen !== null || this.planes.length === 1);
  }

  #tools() {
    const { window: first, span } = this.layers.findLast((layer) => layer.window);
    const reach = span[1] - span[0];
    const zoom = slider("Zoom", 1, MOST_ZOOM, 1, 0.25);
    const level = slider("Level", span[0], span[1], 0, "any");
    const width = slider("Width", reach / 100, 2 * reach, reach, "any");
    const outputs = [zoom, level, width].map((input) => [input, element("output")]);
    const apply = () => {
      if (+zoom.value !== this.zoom) for (const plane of this.planes) plane.centreOnCursor();
      for (const [input, output] of outputs) output.value = formatted(+input.value, null);
      const window = [-0.5, 0.5].map((side) => +level.value + side * width.value);
      this.show({ zoom: +zoom.value, window });
    };
    const reset = () => {
      zoom.value = 1;
      level.value = (first[0] + first[1]) / 2;
      width.value = first[1] - first[0] || reach;
      apply();
    };
    zoom.oninput = level.oninput = width.oninput = apply;
    reset();
    return element(
      "div.tools.line",
      outputs.map(([input, output]) => element("label", input.ariaLabel, input, output)),
      element("button", { onclick: reset }, "Reset"),
      this.planes.length > 1 && this.#planeChoice(),
      checkbox("Cross-hair", this.crossHair, (crossHair) => this.show({ crossHair })),
      this.layers.length > 2 && this.#layerChoice(),
    );
  }

  #planeChoice() {
    const titles = ["All three planes", ...this.planes.map((plane) => plane.title)];
    const onchange = ({ target }) => {
      this.#only(target.selectedIndex ? target.selectedIndex - 1 : null);
      this.show();
    };
    const options = titles.map((title) => element("option", title));
    return element("select", { ariaLabel: "Planes", onchange }, options);
  }

  #layerChoice() {
    return this.layers.map((layer, k) =>
      checkbox(layer.title, this.shown[k], (on) => this.show({ shown: this.shown.with(k, on) })),
    );
  }
}
