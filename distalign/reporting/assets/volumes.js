// The voxels of a layer, which `layers.py` has packed into JPEG sheets, and cuts through them.
import { clamp, element } from "dom";

const THUMBNAIL_WIDTH = 256;
const decoded = new WeakMap();

async function decode({ sheets, shape: [slices, rows, cols], pitch, across }, number) {
  const image = element("img", { src: `data:image/jpeg;base64,${sheets[number]}` });
  await image.decode();
  const { naturalWidth: width, naturalHeight: height } = image;
  const pen = element("canvas", { width, height }).getContext("2d", { willReadFrequently: true });
  pen.drawImage(image, 0, 0);
  const { data } = pen.getImageData(0, 0, width, height);
  const voxels = new Uint8Array(slices * rows * cols);
  for (let slice = 0, at = 0; slice < slices; slice++) {
    const corner = Math.floor(slice / across) * pitch[0] * width + (slice % across) * pitch[1];
    for (let row = 0; row < rows; row++) {
      for (let col = 0; col < cols; col++) voxels[at++] = data[4 * (corner + row * width + col)];
    }
  }
  return voxels;
}

export const lengthAlong = (space, axis) => space.shape[axis] * space.spacing[axis];

// Which of a layer's volumes belongs to a step. A layer with only one stands still.
export const volumeAt = (layer, step) => layer.ofStep?.[step] ?? step % layer.sheets.length;

// A promise of its 8-bit levels at a step.
export function voxelsOf(layer, step) {
  if (!decoded.has(layer)) decoded.set(layer, []);
  const number = volumeAt(layer, step);
  decoded.get(layer)[number] ??= decode(layer, number);
  return decoded.get(layer)[number];
}

// The levels in a plane through a voxel of the space, turned as the screen shows them.
export function cut(layer, voxels, space, { normal, down, across }, voxel) {
  const { shape } = layer;
  const strides = [shape[1] * shape[2], shape[2], 1];
  const offset = (axis, k) => strides[axis] * (space.reversed[axis] ? shape[axis] - 1 - k : k);
  const depth = Math.floor(((voxel[normal] + 0.5) * shape[normal]) / space.shape[normal]);
  const [width, height] = [shape[across], shape[down]];
  const levels = new Uint8Array(width * height);
  for (let row = 0; row < height; row++) {
    const start = depth * strides[normal] + offset(down, row);
    for (let col = 0; col < width; col++) {
      levels[row * width + col] = voxels[start + offset(across, col)];
    }
  }
  return { levels, width, height };
}

// A cut as a canvas, in which the values from `black` to `white` span the greys.
export function picture(layer, { levels, width, height }, [black, white]) {
  const [low, high] = layer.span;
  const greys = Uint8ClampedArray.from({ length: 256 }, (_, level) => {
    const value = low + (level / 255) ** 2 * (high - low);
    return 255 * clamp((value - black) / (white - black), 0, 1);
  });
  const image = new ImageData(width, height);
  for (let k = 0; k < image.data.length; k++) {
    image.data[k] = k % 4 === 3 ? 255 : greys[levels[k >> 2]];
  }
  const canvas = element("canvas", { width, height });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

// The edges of a mask's cut, as a path in the cut's pixels.
export function outline({ levels, width, height }) {
  const inside = (row, col) => col >= 0 && col < width && levels[row * width + col] > 127;
  const path = new Path2D();
  for (let row = 0; row <= height; row++) {
    for (let col = 0; col <= width; col++) {
      if (inside(row, col) !== inside(row, col - 1)) path.rect(col, row, 0, 1);
      if (inside(row, col) !== inside(row - 1, col)) path.rect(col, row, 1, 0);
    }
  }
  return path;
}

// A small picture of a layer at a step, in its true proportions.
export function thumbnail({ space, start }, layer, step) {
  const plane = space.planes[0];
  const width = THUMBNAIL_WIDTH;
  const height = Math.ceil(
    (width * lengthAlong(space, plane.down)) / lengthAlong(space, plane.across),
  );
  const canvas = element("canvas", { width, height });
  voxelsOf(layer, step).then((voxels) => {
    const drawn = picture(layer, cut(layer, voxels, space, plane, start), layer.window);
    canvas.getContext("2d").drawImage(drawn, 0, 0, width, height);
  });
  return canvas;
}
