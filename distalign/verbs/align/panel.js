// The panel of one aligned dataset.

function errorsCard({ held_out_error: error, excess_error: excess, error_at_lag: lagged, tested_against: other }) {
  if (typeof error !== "number") return null;
  const bars = [["chance", 1, INK.quiet], ["as paired", error, INK.accent], ["beyond noise", excess, INK.warm], ["at the lag", lagged, INK.text]]
    .filter(([, value]) => typeof value === "number");
  const most = Math.max(...bars.map(([, value]) => value));
  const chart = drawing(26 * bars.length, (pen, width) => bars.forEach(([name, value, colour], k) => {
    const length = Math.max(1, (value / most) * (width - 140));
    label(pen, name, 88, 26 * k + 13, "right");
    pen.fillStyle = colour;
    pen.fillRect(96, 26 * k + 5, length, 16);
    label(pen, value.toFixed(2), 102 + length, 26 * k + 13, "left", INK.text);
  }));
  return card("full", "Held-out error", `How badly pairs with ${other ?? "the others"} are predicted when they are left out of the fit. Noise alone can raise it; the part beyond noise comes from wrong pairs.`, chart);
}

function gatesCard(gates, inhaling) {
  if (!gates) return null;
  const chart = drawing(200, (pen, width, height) => {
    const [x, y] = axes(pen, width, height, { range: [-0.5, gates.length - 0.5], title: "gate", step: 1 },
      { range: [0, Math.max(...gates.map(([a, b]) => a + b))], title: "samples", step: 1 });
    gates.forEach(([linked, alone], k) => {
      for (const [top, colour] of [[linked + alone, INK.warm], [linked, INK.accent]]) {
        pen.fillStyle = colour;
        pen.fillRect(x(k - 0.35), y(top), x(0.7) - x(0), y(0) - y(top));
      }
    });
  });
  return card("full", "Gates", `Gate 0 is ${inhaling ? "end-inhale" : "where the signal is highest"}. Amber samples had no pair.`, chart);
}

function panel({ weight, samples, unpaired, number, seconds, points, paired, others, quality, inhaling, gates }) {
  const at = seconds ?? number, signed = (value, unit) => (typeof value === "number" ? `${value > 0 ? "+" : ""}${value}${unit}` : null);
  const known = [...points.keys()].filter((k) => points[k][0] !== null);
  const colour = (k) => (paired[k] ? INK.accent : INK.warm), second = (point) => point[1] ?? 0;
  const space = drawing(380, (pen, width, height) => {
    const all = [...others, ...points];
    const [x, y] = axes(pen, width, height,
      { range: extent(all.map((point) => point[0]), 0.05), title: "component 1" },
      { range: extent(all.map(second), 0.05), title: "component 2" });
    for (const point of others) dot(pen, x(point[0]), y(second(point)), 4, "#3a4656");
    for (const k of known) dot(pen, x(points[k][0]), y(second(points[k])), 2.2, colour(k));
  });
  const signal = drawing(260, (pen, width, height) => {
    const [x, y] = axes(pen, width, height, { range: extent(at), title: seconds ? "seconds" : "sample", step: seconds ? 0 : 1 },
      { range: extent(points.map((point) => point[0]), 0.05), title: "component 1" });
    pen.strokeStyle = "#4a586b";
    pen.beginPath();
    for (const k of known) pen.lineTo(x(at[k]), y(points[k][0]));
    pen.stroke();
    for (const k of known) dot(pen, x(at[k]), y(points[k][0]), 2.2, colour(k));
  });
  return [
    figures([["samples", `${samples}`], ["with no pair", `${unpaired}`], ["weight", weight.toPrecision(3)],
      ["held-out error; chance is 1", shown(quality.held_out_error, 2)],
      ["lag in samples", signed(quality.lag_samples, "")], ["lag in time", signed(quality.lag_s, " s")]]),
    element("div", "cards",
      card("full", "Signal", `The first component, ${inhaling ? "which rises on inhaling if the pairs hold" : "whose sign is unknown"}. Amber samples had no pair, as in a gap in the MR.`, signal),
      errorsCard(quality),
      gatesCard(gates, inhaling),
      card("full", "Common space", "Grey is a sample of all the datasets. This one should lie over it.", space)),
  ];
}
