// One plane of the viewer: a picture of each layer, and the means to move through them.
import { roundStep } from "charts";
import { clamp, element, fill, slider } from "dom";
import { formatted } from "measures";
import { cut, lengthAlong, outline, picture, volumeAt } from "volumes";

// On the pictures, which are black in print too.
export const INK = { amber: "#ffc24d", blue: "#5cb8ff", red: "#ff6b62", green: "#5fe0a090" };
const OUTLINES = [INK.blue, INK.amber];
const REACH = 0.85; // how near to the edge of a zoomed picture the cursor goes before it pans
const GAP = 10; // pixels around the cursor that the cross-hair leaves clear
const ASPECT_RATIOS = [0.8, 1.6]; // of the narrowest and the widest canvas
const KEYS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export function label(pen, text, x, y, align = "center", colour = INK.amber) {
  Object.assign(pen, { textAlign: align, fillStyle: colour, strokeStyle: "#000", lineWidth: 3 });
  pen.strokeText(text, x, y);
  pen.fillText(text, x, y);
}

function captionOf(layer, step) {
  if (layer.window) return layer.captions?.[volumeAt(layer, step)] ?? layer.title;
  return `${layer.title}: white is ${formatted(layer.span[1], null)}${layer.unit ?? ""}`;
}

export class Plane {
  #centre = null; // the lengths from the left and from the top at which the pictures are centred
  #frame = null; // how they were last drawn

  constructor(viewer, about) {
    Object.assign(this, about, { viewer, space: viewer.space });
    const { names, shape, planes } = this.space;
    this.slider = slider(`${about.title}: ${names[this.normal]}`, 0, shape[this.normal] - 1, 0);
    this.slider.oninput = () => this.#moveTo({ [this.normal]: +this.slider.value });
    this.slider.dir = this.space.reversed[this.normal] ? "rtl" : "ltr";
    this.place = element("output.quiet");
    this.figures = viewer.layers.map(() => this.#figure());
    const heading = element("div.line", element("b", about.title), this.place);
    const layers = element("div.layers", this.figures);
    const deep = planes.length > 1;
    this.node = element("div.plane.column", deep && [heading, this.slider], layers);
  }

  // The length of the space along an axis.
  length(axis) {
    return lengthAlong(this.space, axis);
  }

  // Where a voxel, or a place between voxels, lies on the pictures.
  at(voxel) {
    const { scale, corner } = this.#frame;
    return this.#lengthsTo(voxel).map((length, k) => corner[k] + scale * length);
  }

  centreOnCursor() {
    this.#centre = null;
  }

  // `voxels` has those of each layer that is shown, and `masks` those of each outline.
  draw(voxels, masks, field) {
    const { cursor, step, layers } = this.viewer;
    const { names, shape } = this.space;
    this.slider.value = cursor[this.normal];
    this.place.value = `${names[this.normal]} ${cursor[this.normal]} of 0–${shape[this.normal] - 1}`;
    this.figures.forEach((figure, k) => {
      figure.hidden = !voxels[k];
      fill(figure.firstChild, captionOf(layers[k], step));
      figure.lastChild.style.aspectRatio = clamp(field[0] / field[1], ...ASPECT_RATIOS);
    });
    this.figures.forEach(({ lastChild: canvas }, k) => {
      if (!canvas.clientWidth) return;
      const pen = this.#prepare(canvas, field);
      this.#drawLayer(pen, layers[k], voxels[k]);
      for (const [number, mask] of masks.entries()) this.#drawOutline(pen, mask, number);
      if (this.viewer.crossHair) this.#drawCrossHair(pen);
      this.viewer.decorate?.(pen, this, layers[k], this.#frame.size);
      this.#drawSidesAndScale(pen);
    });
  }

  get #axes() {
    return [this.across, this.down];
  }

  #lengthsTo(voxel) {
    return this.#axes.map((axis) => {
      const length = (voxel[axis] + 0.5) * this.space.spacing[axis];
      return this.space.reversed[axis] ? this.length(axis) - length : length;
    });
  }

  #prepare(canvas, field) {
    const size = [canvas.clientWidth, canvas.clientHeight];
    const scale = this.viewer.zoom * Math.min(size[0] / field[0], size[1] / field[1]);
    const cursor = this.#lengthsTo(this.viewer.cursor);
    this.#centre = this.#axes.map((axis, k) => {
      const reach = size[k] / scale / 2;
      const wanted = this.#centre?.[k] ?? cursor[k];
      const near = clamp(wanted, cursor[k] - REACH * reach, cursor[k] + REACH * reach);
      const edge = Math.min(reach, this.length(axis) / 2);
      return clamp(near, edge, this.length(axis) - edge);
    });
    const corner = size.map((side, k) => side / 2 - scale * this.#centre[k]);
    this.#frame = { size, scale, corner };
    [canvas.width, canvas.height] = size.map((side) => side * devicePixelRatio);
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.fillRect(0, 0, ...size);
    Object.assign(pen, { font: "bold 12px system-ui, sans-serif", textBaseline: "middle" });
    return Object.assign(pen, { lineJoin: "round" });
  }

  // The left, top, width and height of the whole plane on the pictures.
  get #box() {
    const { scale, corner } = this.#frame;
    return [...corner, ...this.#axes.map((axis) => scale * this.length(axis))];
  }

  #drawLayer(pen, layer, voxels) {
    const levels = cut(layer, voxels, this.space, this, this.viewer.cursor);
    const greys = layer.window ? this.viewer.window : layer.span;
    pen.drawImage(picture(layer, levels, greys), ...this.#box);
  }

  #drawOutline(pen, voxels, number) {
    const levels = cut(this.viewer.outlines[number], voxels, this.space, this, this.viewer.cursor);
    const [left, top, width, height] = this.#box;
    const placing = new DOMMatrix([width / levels.width, 0, 0, height / levels.height, left, top]);
    const path = new Path2D();
    path.addPath(outline(levels), placing);
    Object.assign(pen, { strokeStyle: OUTLINES[number], lineWidth: 1.5 }).stroke(path);
  }

  #drawCrossHair(pen) {
    const [x, y] = this.at(this.viewer.cursor);
    const [width, height] = this.#frame.size;
    pen.fillStyle = INK.green;
    pen.fillRect(x - GAP, y - 0.5, -width, 1);
    pen.fillRect(x + GAP, y - 0.5, width, 1);
    pen.fillRect(x - 0.5, y - GAP, 1, -height);
    pen.fillRect(x - 0.5, y + GAP, 1, height);
  }

  #drawSidesAndScale(pen) {
    const { ends, unit } = this.space;
    const [width, height] = this.#frame.size;
    if (ends) {
      label(pen, ends[this.across][0], 4, height / 2, "left");
      label(pen, ends[this.across][1], width - 4, height / 2, "right");
      label(pen, ends[this.down][0], width / 2, 10);
      label(pen, ends[this.down][1], width / 2, height - 10);
    }
    const bar = roundStep(width / 10 / this.#frame.scale);
    label(pen, `${+bar.toPrecision(1)} ${unit}`, 8, height - 20, "left");
    pen.fillRect(8, height - 11, bar * this.#frame.scale, 2);
  }

  #figure() {
    const canvas = element("canvas", { tabIndex: 0, role: "img", ariaLabel: this.title });
    canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
    canvas.onclick = (event) => this.#point(event);
    canvas.onpointermove = (event) => {
      if (event.pointerType === "mouse" && canvas.hasPointerCapture(event.pointerId)) {
        this.#point(event);
      }
    };
    canvas.onkeydown = (event) => this.#press(event);
    // Only once it has been clicked, so that the page can be scrolled past it.
    canvas.onwheel = (event) => {
      if (document.activeElement !== canvas) return;
      event.preventDefault();
      this.#step(this.normal, Math.sign(event.deltaY));
    };
    return element("figure.column", element("figcaption.quiet"), canvas);
  }

  #point({ offsetX, offsetY }) {
    const { scale, corner } = this.#frame;
    const moves = this.#axes.map((axis, k) => {
      const place = Math.floor(
        ([offsetX, offsetY][k] - corner[k]) / scale / this.space.spacing[axis],
      );
      return [axis, this.space.reversed[axis] ? this.space.shape[axis] - 1 - place : place];
    });
    this.#moveTo(Object.fromEntries(moves));
  }

  #press(event) {
    const through = { PageUp: -1, PageDown: 1 }[event.key];
    if (!through && !KEYS[event.key]) return;
    event.preventDefault();
    if (through) this.#step(this.normal, through);
    else for (const [k, axis] of this.#axes.entries()) this.#step(axis, KEYS[event.key][k]);
  }

  // Moves the cursor as the screen has the axis.
  #step(axis, by) {
    this.#moveTo({ [axis]: this.viewer.cursor[axis] + (this.space.reversed[axis] ? -by : by) });
  }

  #moveTo(places) {
    this.viewer.show({ cursor: this.viewer.cursor.map((place, axis) => places[axis] ?? place) });
  }
}
