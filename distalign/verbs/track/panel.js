// The panel of one subject's tracks.
import { chart, extent, legend } from "charts";
import { element, figures, fullCard } from "dom";
import { formatted } from "measures";
import { INK } from "plane";
import { HOW_TO_MOVE, Viewer } from "viewer";

const AXES = [
  ["accent", "x, towards the left"],
  ["warm", "y, towards the back"],
  ["bad", "z, towards the head"],
];

function imageCard({ view, voxels }, drawnOn) {
  const decorate = (pen, plane) => {
    pen.fillStyle = INK.red;
    for (const [x, y] of voxels.map((voxel) => plane.at(voxel)))
      pen.fillRect(x - 0.5, y - 0.5, 1, 1);
  };
  const masks = view.outlines.length ? " Blue is the mask, and amber the ITV." : "";
  const about = `It was drawn on ${drawnOn}. Red is its centre in each frame, projected onto the
    plane.${masks} ${HOW_TO_MOVE}`;
  return fullCard("On the mid-position image", about, new Viewer(view, { decorate }).node);
}

function pathCard({ moved }, { instants, timed }) {
  const across = { range: extent(instants), title: timed ? "seconds" : "frame, slice after slice" };
  const up = { range: extent(moved.flat(), 0.05), title: "mm from the mid-position" };
  const drawn = chart(230, across, up, (plot) =>
    moved.map((values, axis) => {
      const points = values.map((value, k) => [instants[k], value]);
      return timed ? plot.line(points, AXES[axis][0]) : plot.dots(points, AXES[axis][0], 2);
    }),
  );
  return fullCard("Path", "The place of the centre in each usable frame.", drawn, legend(AXES));
}

export function panel(data) {
  const alongAxes = (values) => `${values.map((value) => value.toFixed(1)).join(", ")} mm`;
  return data.structures.map((one) => [
    element("h2", one.name),
    figures([
      ["peak to peak, along x, y and z", alongAxes(one.peak_to_peak)],
      ["in an ordinary breath", alongAxes(one.breath)],
      ["volume", formatted(one.volume, 1, "ml")],
      ["ITV of all frames", formatted(one.itv, 1, "ml")],
      ["ITV of the bins", formatted(one.itv_of_bins, 1, "ml")],
    ]),
    element("div.cards", imageCard(one, data.drawnOn), pathCard(one, data)),
  ]);
}
