// The panel of one fused subject.

function panel({ method, grid, pictures, shown, planes, white, errors, poseOf, points }) {
  let chosen = 0;
  const redraw = () => {
    buttons.forEach((button, k) => { button.ariaPressed = k === chosen; });
    [...thumbnails, ...views, manifold].forEach((view) => view.redraw());
  };
  const painters = planes.map(({ maps, mm }) => maps.map((sprite) => tiles(sprite, mm, redraw)));
  const thumbnails = shown.map((_, k) => drawing(130, (pen, width, height) => painters[0][0](pen, width, height, k)));
  const buttons = shown.map((pose, k) => {
    const count = poseOf.filter((own) => own === pose).length;
    const button = element("button", "", thumbnails[k], element("span", "quiet", `${pose} · ${count} patch${count === 1 ? "" : "es"}`));
    button.onclick = () => { chosen = k; redraw(); };
    return button;
  });
  const views = painters.flat().map((paint) => drawing(planes.length > 1 ? 190 : 280, (pen, width, height) => paint(pen, width, height, chosen)));
  const titles = ["Fused", `Coverage, 0 to ${+white[1].toPrecision(2)}`, `Disagreement, 0 to ${+white[2].toPrecision(2)}`];
  const flat = points[0].length < 2, up = points.map((point, k) => (flat ? k : point[1]));
  const manifold = drawing(305, (pen, width, height) => {
    const [x, y] = axes(pen, width, height,
      { range: extent(points.map((point) => point[0]), 0.05), title: "component 1" },
      { range: extent(up, 0.05), title: flat ? "patch" : "component 2" });
    points.forEach((point, k) => dot(pen, x(point[0]), y(up[k]), 2.2, ramp(poseOf[k] / Math.max(pictures - 1, 1))));
    points.forEach((point, k) => poseOf[k] === shown[chosen] && dot(pen, x(point[0]), y(up[k]), 3, "#fff"));
  });
  const some = shown.length < pictures ? `${shown.length} of ${pictures} pictures. ` : "";
  const cuts = planes.length > 1 ? "The middle planes across depth, rows and columns. " : "";
  const [missed, noise, average] = errors.map((error) => (error === null ? null : `${+error.toPrecision(3)}`));
  const tested = missed === null ? [] : [["held-out error", missed], ["noise", noise], ["plain average's error", average]];
  const scale = missed === null ? "" : ` On its scale the noise is ${noise}, and the plain average's error ${average}.`;
  queueMicrotask(redraw);
  return [
    figures([["patches", `${poseOf.length}`], ["pictures", `${pictures}`], ["grid", grid.join(" × ")], ["method", method], ...tested]),
    element("div", "cards",
      card("full", "Poses", `${some}Choose one to see what it rests on.`, element("div", "gallery", ...buttons)),
      card("wide", "The chosen pose", `${cuts}Where coverage is black, no patch of this pose looked. Bright disagreement means mixed poses or misaligned patches.${scale}`,
        element("div", "pair maps", ...titles.map((title) => element("p", "quiet", title)), ...views)),
      card("", "Manifold", "One dot a patch, coloured by picture; white dots belong to the chosen one.", manifold)),
  ];
}
