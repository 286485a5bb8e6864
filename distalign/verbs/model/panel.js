// The panel of one modelled subject.

function unexplainedChart(shares) {
  return drawing(190, (pen, width, height) => {
    const [x, y] = axes(pen, width, height,
      { range: [-0.6, shares.length - 0.4], title: "slice, stack after stack", step: 1 },
      { range: [0, Math.max(1, ...shares)], title: "share of the change" });
    pen.fillStyle = INK.accent;
    shares.forEach((share, k) => pen.fillRect(x(k - 0.38), y(share), x(0.76) - x(0), y(0) - y(share)));
  });
}

function panel({ quality, mm, midposition, travel, farthest, residual, white, breath, steps }) {
  let step = 0;
  const moving = threePlanes(breath, mm, (plane) => plane * steps + step);
  const controls = player(2 * steps - 2, (position) => {
    step = steps - 1 - Math.abs(position - steps + 1);
    moving.redraw();
    return `${Math.round((100 * step) / (steps - 1))}% of a breath`;
  });
  return [
    figures([
      ["unexplained", quality.unexplained === null ? null : shown(100 * quality.unexplained, 0, "%")],
      ["tissue folded", shown(100 * quality.folded, 2, "%")],
      ["estimated error of the state", shown(quality.error_mm, 1, " mm")],
      ["amplitude of a breath", shown(quality.breath_mm, 1, " mm")],
      ["period", shown(quality.period_s, 1, " s")],
      ["frames left out", shown(quality.frames_left_out, 0, ` of ${quality.frames}`)],
    ]),
    element("div", "cards",
      card("full", "Mid-position image", "The anatomy at its time-averaged position. The pixels are computed.", threePlanes(midposition, mm, (plane) => plane)),
      card("full", "An ordinary breath", "That image, moved by the model.", moving, controls),
      card("full", "Motion", `How far tissue moves in such a breath. White is ${farthest} mm. In uniform tissue it is interpolated.`, threePlanes(travel, mm, (plane) => plane)),
      card("full", "Left unexplained", `The error in frames that the motion was not fitted to, beyond their noise. White is ${100 * white}% of the tissue's brightness. A beating heart shows here.`, threePlanes(residual, mm, (plane) => plane)),
      card("full", "Left unexplained, by slice", "The same, as a share of the change in an average slice.", unexplainedChart(quality.unexplained_by_slice))),
  ];
}
