// The panel of one subject's tracks.

const AXES = [["left", INK.accent], ["back", INK.warm], ["head", INK.bad]];
// For each plane, which of x, y and z runs across and down it, and with what sign.
const IN_PLANE = [[0, 2, -1], [1, 2, -1], [0, 1, 1]];

function marks({ outlines, moved, mm }) {
  return (pen, plane, at) => {
    const [across, down, sign] = IN_PLANE[plane];
    moved[across].forEach((_, k) =>
      dot(pen, ...at(0.5 + moved[across][k] / mm[0], 0.5 + (sign * moved[down][k]) / mm[0]), 0.6, INK.bad));
    for (const [kind, colour] of [["itv", INK.warm], ["mask", INK.accent]]) {
      for (const outline of outlines[kind]?.[plane] ?? []) {
        Object.assign(pen, { strokeStyle: colour, lineWidth: 1.5 });
        pen.beginPath();
        outline.forEach((corner) => pen.lineTo(...at(...corner)));
        pen.closePath();
        pen.stroke();
      }
    }
  };
}

function pathChart(instants, timed, moved) {
  return drawing(230, (pen, width, height) => {
    const [x, y] = axes(pen, width, height,
      { range: extent(instants), title: timed ? "seconds" : "frame, slice after slice" },
      { range: extent(moved.flat(), 0.12), title: "mm from the mid-position" });
    moved.forEach((values, axis) => {
      const [towards, colour] = AXES[axis];
      Object.assign(pen, { strokeStyle: colour, lineWidth: 1 });
      pen.beginPath();
      values.forEach((value, k) => (timed ? pen.lineTo(x(instants[k]), y(value)) : dot(pen, x(instants[k]), y(value), 1, colour)));
      if (timed) pen.stroke();
      label(pen, `${"xyz"[axis]}, towards the ${towards}`, 56 + 135 * axis, 8, "left", colour);
    });
  });
}

function panel({ instants, timed, structures }) {
  const three = (values) => `${values.map((value) => value.toFixed(1)).join(", ")}`;
  return structures.flatMap((one) => [
    element("h2", "", one.name),
    figures([
      ["mm from peak to peak, along x, y and z", three(one.peak_to_peak)],
      ["mm in an ordinary breath", three(one.breath)],
      ["volume", shown(one.volume, 1, " ml")],
      ["ITV of all frames", shown(one.itv, 1, " ml")],
      ["ITV of the bins", shown(one.itv_of_bins, 1, " ml")],
    ]),
    element("div", "cards",
      card("full", "On the mid-position image", `Red is the centre in each frame${one.outlines.itv ? ", blue the mask, and yellow the ITV" : ""}. Each picture is ${Math.round(one.mm[0])} mm wide, and its pixels are computed.`,
        threePlanes(one.pictures, one.mm, (plane) => plane, marks(one))),
      card("full", "Path", "The place of the centre in each usable frame.", pathChart(instants, timed, one.moved))),
  ]);
}
