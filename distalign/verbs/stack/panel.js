// The panel of one stacked subject.
import { chart, extent, legend, places, scatter, svg } from "charts";
import { card, counted, element, fullCard, slider } from "dom";
import { INK, label } from "plane";
import { HOW_TO_MOVE, Viewer } from "viewer";

const SAMPLES_IN_VIEW = 400;
const MOST_GAPS_TO_FOLLOW = 2000;
const LEFT_OUT = {
  excluded: ["quiet", "excluded by you"],
  blank: ["text", "blank"],
  brightness: ["warm", "too bright or dark"],
  artefact: ["bad", "with an artefact"],
  posture: ["accent", "in another posture"],
  repeat: ["violet", "repeated"],
};

// What stands in a slice that never saw a volume's state.
function filling({ missing, compensated }) {
  if (missing.blank) return "left blank";
  return compensated ? "computed from frames of other states" : "filled with the nearest frame";
}

function filledSlices({ missing, view }, step) {
  return missing.gaps.filter(([volume]) => volume === view.volumes[step]).map((gap) => gap[1]);
}

// A red tick at both ends of each filled slice, or a word if the plane is that slice.
function markFilled(pen, plane, slices, [width, height]) {
  if (plane.normal === 0) {
    const filled = slices.includes(plane.viewer.cursor[0]);
    if (filled) label(pen, "filled slice", 8, 12, "left", INK.red);
    return;
  }
  pen.fillStyle = INK.red;
  for (const slice of slices) {
    const [[x0, y0], [x1, y1]] = [-0.45, 0.45].map((edge) => plane.at([slice + edge, 0, 0]));
    if (plane.across === 0) for (const y of [0, height - 8]) pen.fillRect(x0, y, x1 - x0, 8);
    else for (const x of [0, width - 8]) pen.fillRect(x, y0, 8, y1 - y0);
  }
}

function volumesCard(data) {
  const { view, missing, binBy } = data;
  const decorate = (pen, plane, layer, size) => {
    if (layer === view.layers.at(-1)) markFilled(pen, plane, filledSlices(data, viewer.step), size);
  };
  const viewer = new Viewer(view, { decorate, play: true });
  const filled = element("p.filled.quiet");
  viewer.onShow(() => {
    const slices = filledSlices(data, viewer.step);
    filled.textContent = slices.length
      ? `Marked in red, ${filling(data)}: slice ${slices.join(", ")}.`
      : "Every slice saw this state.";
  });
  const about = [
    binBy
      ? `The frames are sorted by ${binBy}. A percentage is a place in the breathing cycle, which
         starts at end-inhale.`
      : "The volumes play in the order of one breath.",
    view.steps.length < missing.numbers.length &&
      ` ${view.steps.length} of the ${missing.numbers.length} are pictured.`,
    view.layers.length < 2 && " This result keeps no pictures of the frames as they were acquired.",
    ` A ragged diaphragm means that slices disagree. ${HOW_TO_MOVE}`,
  ];
  return [fullCard(binBy ? "Bins" : "Volumes", about, viewer.node, filled), viewer];
}

function manifoldCard({ embedding: { state, slice, amplitude, picked }, weight }, viewer) {
  const [low, high] = extent(amplitude);
  const shares = [
    slice.map((number) => number / (weight.length - 1)),
    amplitude.map((mm) => (mm - low) / (high - low)),
  ];
  const options = ["slice", "amplitude"].map((by) => element("option", `Coloured by ${by}`));
  const choice = element("select", { ariaLabel: "Colour" }, options);
  const shown = () => picked[viewer.step].filter((point) => point[0] !== null && point.length > 1);
  const drawn = scatter(state, { title: "slice", values: slice }, (plot, points) => [
    plot.shadedDots(points, shares[choice.selectedIndex]),
    plot.dots(shown(), "text", 6),
  ]);
  choice.onchange = drawn.redraw;
  viewer.onShow(drawn.redraw);
  const about = "One dot a frame; the large ones make the volume shown. The slices should mix.";
  return card("Aligned manifold", about, drawn, choice);
}

function signalCard({ signal: { timed, at, amplitude, direction }, quality }) {
  const [first, last] = extent(at);
  const span = (last - first) * (timed ? Math.min(SAMPLES_IN_VIEW / at.length, 1) : 1);
  const start = slider("Start of the signal in view", first, last - span, first, "any");
  const across = {
    range: [first, first + span],
    title: timed ? "seconds" : "frames, slice by slice",
  };
  const up = { range: extent(amplitude, 0.05), title: "amplitude, mm" };
  const drawn = chart(180, across, up, (plot) => {
    const seen = [...at.keys()].filter((k) => at[k] >= across.range[0] && at[k] <= across.range[1]);
    const points = (samples) => samples.map((k) => [at[k], amplitude[k]]);
    const going = (way) => points(seen.filter((k) => direction[k] === way));
    return [
      timed && plot.line(points(seen), "faint"),
      ["warm", "quiet", "accent"].map((colour, k) => plot.dots(going(k - 1), colour)),
    ];
  });
  start.oninput = () => {
    across.range = [+start.value, +start.value + span];
    drawn.redraw();
  };
  const helped = typeof quality.signal_offset_s === "number";
  const about = timed
    ? `Found ${helped ? "with the help of the recorded signal" : "from the images alone"}.`
    : "There are no usable times, so the direction is unknown.";
  const key =
    timed &&
    legend([
      ["accent", "inhaling"],
      ["warm", "exhaling"],
    ]);
  return fullCard("Breathing signal", about, drawn, span < last - first && start, key);
}

// An axis on which the slices run as they do in the pictures: rightwards, or downwards.
function sliceAxis({ space: { shape, reversed, ends } }, downwards) {
  const range = places(shape[0]);
  const title = downwards ? `slice, ${ends[0][0]} at the top` : `slice, ${ends[0].join(" to ")}`;
  return { range: reversed[0] !== downwards ? range.toReversed() : range, title, step: 1 };
}

function weightsCard({ weight, still, reference, view }) {
  const colourOf = (slice) => (slice === reference ? "warm" : still[slice] ? "faint" : "accent");
  const bars = (colour) => [...weight.entries()].filter(([slice]) => colourOf(slice) === colour);
  const up = { range: [0, 1.05 * Math.max(...weight) || 1], title: "weight" };
  const drawn = chart(300, sliceAxis(view, false), up, (plot) =>
    ["warm", "faint", "accent"].map((colour) => plot.bars(bars(colour), colour)),
  );
  const key = legend([
    ["warm", "the reference"],
    ["faint", "no visible motion"],
  ]);
  return card("Slice weights", "Slices that move more count more.", drawn, key);
}

function aboutGaps(data) {
  const { missing, quality, frames } = data;
  if (!missing.gaps.length) return "Every slice saw every state, so no more repeats are needed.";
  const farthest = missing.mm[0] === null ? null : missing.mm.reduce((a, b) => Math.max(a, b));
  const more = quality.repeats_needed;
  return [
    `Red: ${counted(missing.gaps.length, "state")} that a slice never saw, ${filling(data)}. `,
    farthest !== null && `The nearest frames are up to ${farthest.toFixed(1)} mm away. `,
    more === null
      ? "More repeats are unlikely to fill them."
      : `About ${more} more repeats of each slice, after ${frames}, would fill nine in ten.`,
  ];
}

function missingCard(data, viewer) {
  const { missing, view } = data;
  const kind = data.binBy ? "Bin" : "Volume";
  const gaps = missing.gaps.slice(0, MOST_GAPS_TO_FOLLOW);
  const named = gaps.map(([volume, slice], k) => {
    const away = missing.mm[k] === null ? "" : `: the nearest frame is ${missing.mm[k]} mm away`;
    return `${kind} ${missing.numbers[volume]}, slice ${slice}${away}`;
  });
  const options = ["Go to a gap", ...named].map((text) => element("option", text));
  const choice = element("select", { ariaLabel: "Go to a gap" }, options);
  const said = element("p.notice.warning", { role: "status", hidden: true });
  viewer.node.prepend(said);

  function follow(k) {
    const [volume, slice] = gaps[k];
    const step = missing.step[volume];
    const other = " It has no picture here, so the nearest in the breath is shown.";
    said.textContent = `${named[k]}.${view.volumes[step] === volume ? "" : other}`;
    choice.selectedIndex = k + 1;
    viewer.stopAt(step, viewer.cursor.with(0, slice));
    viewer.node.scrollIntoView();
  }

  viewer.onShow(() => {
    const [volume, slice] = gaps[choice.selectedIndex - 1] ?? [];
    said.hidden = viewer.step !== missing.step[volume] || viewer.cursor[0] !== slice;
    if (said.hidden) choice.selectedIndex = 0;
  });
  choice.onchange = () => choice.selectedIndex && follow(choice.selectedIndex - 1);
  const downwards = view.space.planes[0].down === 0;
  const turned = (pair) => (downwards ? pair.toReversed() : pair);
  const cell = ([volume, slice]) =>
    [-0.46, 0.46].flatMap((edge) => turned([slice + edge, volume + edge]));
  const volumes = {
    range: places(missing.numbers.length),
    title: kind.toLowerCase(),
    step: 1,
    label: (place) => missing.numbers[place],
  };
  const drawn = chart(240, ...turned([sliceAxis(view, downwards), volumes]), (plot) => [
    plot.boxes(missing.gaps.slice(gaps.length).map(cell), "bad"),
    gaps.map((gap, k) => {
      const box = svg(
        "g",
        { class: "gap" },
        svg("title", {}, named[k]),
        plot.boxes([cell(gap)], "bad"),
      );
      return Object.assign(box, { onclick: () => follow(k) });
    }),
  ]);
  return fullCard("Missing states", aboutGaps(data), gaps.length > 0 && [drawn, choice]);
}

function leftOutCard({ leftOut: { frames, runs }, quality, view }) {
  const reasons = Object.keys(runs);
  if (!reasons.length) return null;
  const box = ([slice, first, last]) => [first - 0.5, slice - 0.5, last + 0.5, slice + 0.5];
  const across = { range: places(frames), title: "frame", step: 1 };
  const drawn = chart(220, across, sliceAxis(view, true), (plot) =>
    reasons.map((reason) => plot.boxes(runs[reason].map(box), LEFT_OUT[reason][0])),
  );
  const entry = (why) => [LEFT_OUT[why][0], `${quality.left_out[why]} ${LEFT_OUT[why][1]}`];
  const moved = quality.movements.map(({ size_mm, time_s, frame }) => {
    const when = time_s === null ? `frame ${frame}` : `${time_s.toFixed(0)} s`;
    return ` The patient moved by ${size_mm.toFixed(0)} mm at ${when}.`;
  });
  const about = ["They influence nothing.", moved];
  return fullCard("Frames left out", about, drawn, legend(reasons.map(entry)));
}

export function panel(data) {
  const [volumes, viewer] = volumesCard(data);
  return element(
    "div.cards",
    volumes,
    missingCard(data, viewer),
    signalCard(data),
    manifoldCard(data, viewer),
    weightsCard(data),
    leftOutCard(data),
  );
}
