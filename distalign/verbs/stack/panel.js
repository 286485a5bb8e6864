// The panel of one stacked subject.

const DIRECTIONS = { 1: "inhaling", 0: "", "-1": "exhaling" };

function beforeAndAfter(data, now, onChange) {
  const { sprite, mm, sides } = data.cut, { number, depth, direction } = data.volumes;
  const tile = tiles(sprite, mm, () => views.forEach((view) => view.redraw()));
  const views = [0, number.length].map((first) => drawing(390, (pen, width, height) => {
    const scale = tile(pen, width, height, first + now.step);
    const places = [[width / 2, 12], [width / 2, height - 12], [12, height / 2], [width - 12, height / 2]];
    Object.assign(pen, { shadowColor: "#000", shadowBlur: 5, font: "bold 13px system-ui, sans-serif" });
    places.forEach(([x, y], k) => label(pen, sides[k], x, y, "center", INK.warm));
    const bar = [100, 50, 20, 10, 5, 1].find((length) => length * scale < width / 4) ?? 1;
    pen.fillRect(10, height - 12, bar * scale, 2);
    label(pen, `${bar} mm`, 10, height - 22, "left", INK.warm);
  }));
  const titles = ["As acquired", data.compensated ? "Stacked and motion-compensated: the pixels are computed" : "Stacked"];
  const controls = player(number.length, (step) => {
    now.step = step;
    views.forEach((view) => view.redraw());
    onChange();
    const parts = [`${data.binned ? "bin" : "volume"} ${number[step]}`, depth[step] === null ? "never seen" : `${depth[step].toFixed(1)} mm`, DIRECTIONS[direction[step]]];
    return parts.filter(Boolean).join(" · ");
  });
  const plane = !sides.includes("R") ? "Sagittal" : sides.includes("H") ? "Coronal" : "Axial";
  return card("wide", `${plane} cut across the slices`, "Played in the order of one breath. A ragged diaphragm means that slices disagree.",
    element("div", "pair", ...views.map((view, k) => element("div", "", element("p", "quiet", titles[k]), view))), controls);
}

function embeddingChart(data, now) {
  const { state, slice, depth } = data.embedding, flat = (state[0] ?? []).length < 2;
  const depths = extent(depth);
  let bySlice = true;
  const chart = drawing(405, (pen, width, height) => {
    const up = state.map((point, k) => (flat ? slice[k] : point[1]));
    const [x, y] = axes(pen, width, height,
      { range: extent(state.map((point) => point[0]), 0.05), title: "component 1" },
      { range: extent(up, 0.05), title: flat ? "slice" : "component 2" });
    pen.globalAlpha = 0.75;
    state.forEach((point, k) => {
      const share = bySlice ? slice[k] / (data.weight.length - 1) : (depth[k] - depths[0]) / (depths[1] - depths[0]);
      dot(pen, x(point[0]), y(up[k]), 2.2, ramp(share));
    });
    pen.globalAlpha = 1;
    if (!flat) for (const [a, b] of data.volumes.picked[now.step]) if (a !== null) dot(pen, x(a), y(b), 3, "#fff");
  });
  const toggle = element("button", "", "Coloured by slice");
  toggle.onclick = () => {
    bySlice = !bySlice;
    toggle.textContent = `Coloured by ${bySlice ? "slice" : "amplitude"}`;
    chart.redraw();
  };
  return [card("", "Aligned manifold", "One dot a frame; white dots make the volume shown. Slices should mix.", chart, toggle), chart];
}

function signalChart({ timed, at, depth, direction }, helped) {
  const whole = extent(at), span = Math.min(whole[1] - whole[0], timed ? 400 * (whole[1] - whole[0]) / at.length : Infinity);
  const slider = element("input");
  Object.assign(slider, { type: "range", min: whole[0], max: whole[1] - span, step: "any", value: whole[0], ariaLabel: "Start of the window" });
  const chart = drawing(180, (pen, width, height) => {
    const range = [+slider.value, +slider.value + span];
    const [x, y] = axes(pen, width, height, { range, title: timed ? "seconds" : "frames, slice by slice" }, { range: extent(depth, 0.05), title: "amplitude, mm" });
    const shown = [...at.keys()].filter((k) => at[k] >= range[0] && at[k] <= range[1]);
    pen.strokeStyle = "#4a586b";
    pen.beginPath();
    if (timed) for (const k of shown) pen.lineTo(x(at[k]), y(depth[k]));
    pen.stroke();
    for (const k of shown) dot(pen, x(at[k]), y(depth[k]), 2, [INK.warm, INK.quiet, INK.accent][direction[k] + 1]);
  });
  slider.oninput = chart.redraw;
  const about = timed ? `Found ${helped ? "with the help of the recorded signal" : "from the images alone"}. Blue is inhaling, amber exhaling.` : "There are no usable times, so the direction is unknown.";
  return card("full", "Breathing signal", about, chart, span < whole[1] - whole[0] ? element("div", "controls", slider) : null);
}

function sliceAxis(data) {
  return { range: [-0.6, data.weight.length - 0.4], title: "slice", step: 1 };
}

function weightsChart(data) {
  const chart = drawing(190, (pen, width, height) => {
    const [x, y] = axes(pen, width, height, sliceAxis(data), { range: [0, 1.05 * Math.max(...data.weight)], title: "weight" });
    data.weight.forEach((weight, k) => {
      pen.fillStyle = k === data.reference ? INK.warm : data.still[k] ? "#4a586b" : INK.accent;
      pen.fillRect(x(k - 0.38), y(weight), x(0.76) - x(0), y(0) - y(weight));
    });
  });
  return card("half", "Slice weights", "Slices that move more count more. Amber is the reference; grey shows no motion.", chart);
}

function missingMap(data) {
  const states = data.missing.length, gaps = data.missing.flat().length, more = data.quality.repeats_needed;
  const chart = drawing(190, (pen, width, height) => {
    const title = data.binned ? "bin" : "volumes, out and in";
    const [x, y] = axes(pen, width, height, sliceAxis(data), { range: [-0.5, states - 0.5], title, step: 1 });
    const fill = (slice, from, to, colour) => {
      pen.fillStyle = colour;
      pen.fillRect(x(slice - 0.46), y(to), x(0.92) - x(0), Math.max(y(from) - y(to), 1));
    };
    data.weight.forEach((_, slice) => fill(slice, -0.5, states - 0.5, "#22384a"));
    data.missing.forEach((slices, state) => slices.forEach((slice) => fill(slice, state - 0.5, state + 0.5, INK.bad)));
  });
  const remedy = more === null ? "More repeats are unlikely to fill them." : `About ${more} more repeats of each slice, after ${data.frames}, would fill nine in ten.`;
  const shown = data.blank ? "left blank" : data.compensated ? "computed from its frames of other states" : "shown by its nearest frame";
  const distance = data.farthest === null ? "" : ` The nearest frames are up to ${data.farthest.toFixed(1)} mm away.`;
  const about = gaps ? `Red: ${gaps} states that a slice never saw, ${shown}.${distance} ${remedy}` : "Every slice saw every state, so no more repeats are needed.";
  return card("half", "Missing states", about, chart);
}

const LEFT_OUT = {
  excluded: [INK.quiet, "excluded by you"],
  blank: [INK.text, "blank"],
  brightness: [INK.warm, "too bright or dark"],
  artefact: [INK.bad, "with an artefact"],
  posture: [INK.accent, "in another posture"],
  repeat: ["#c792ea", "repeated"],
};

function leftOutMap(data) {
  const { frames, runs } = data.left_out, { left_out: counts, movements } = data.quality;
  if (!Object.keys(runs).length) return null;
  const chart = drawing(190, (pen, width, height) => {
    const [x, y] = axes(pen, width, height, { range: [-0.5, frames - 0.5], title: "frame", step: 1 }, sliceAxis(data));
    for (const [reason, own] of Object.entries(runs)) {
      pen.fillStyle = LEFT_OUT[reason][0];
      for (const [slice, first, last] of own) {
        pen.fillRect(x(first - 0.5), y(slice + 0.5), Math.max(x(last + 1) - x(first), 1), Math.max(y(0) - y(1), 1));
      }
    }
  });
  const key = Object.keys(runs).map((reason) => {
    const entry = element("span", "", `■ ${counts[reason]} ${LEFT_OUT[reason][1]}`);
    entry.style.color = LEFT_OUT[reason][0];
    return entry;
  });
  const moved = movements.map(({ size_mm, time_s, frame }) =>
    ` The patient moved by ${size_mm.toFixed(0)} mm at ${time_s === null ? `frame ${frame}` : `${time_s.toFixed(0)} s`}.`);
  return card("full", "Frames left out", `They influence nothing.${moved.join("")}`, chart, element("header", "", ...key));
}

// Results of older releases lack some of the figures.
function panel(data) {
  const quality = data.quality, now = { step: 0 };
  const [manifold, chart] = embeddingChart(data, now);
  const signal = signalChart(data.signal, typeof quality.signal_offset_s === "number");
  return [
    figures([
      ["estimated error", shown(quality.error_mm, 1, " mm")],
      [quality.motion === "head-foot" ? "amplitude of a breath" : "motion, in plane", shown(quality.breath_mm, 1, " mm")],
      ["period", shown(quality.period_s, 1, " s")],
      ["right dome", shown(quality.right_dome_mm, 1, " mm")],
      ["left dome", shown(quality.left_dome_mm, 1, " mm")],
      ["r with the recorded signal", shown(quality.signal_correlation, 2)],
      ["frames left out", shown(quality.frames_left_out, 0, ` of ${quality.frames}`)],
      ["states seen", shown(100 * quality.completeness, 1, "%")],
      ["method", data.method],
    ]),
    element("div", "cards", beforeAndAfter(data, now, chart.redraw), manifold, signal, weightsChart(data), missingMap(data), leftOutMap(data)),
    ...(quality.not_checked ?? []).map((check) => element("p", "quiet", `Not checked: ${check}.`)),
  ];
}
