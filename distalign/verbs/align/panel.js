// The panel of one aligned dataset.
import { chart, extent, legend, places, scatter } from "charts";
import { card, element, fullCard } from "dom";

const pairingLegend = () =>
  legend([
    ["accent", "paired"],
    ["warm", "with no pair"],
  ]);

// Dots for the samples that have a place, in the colour of their pairing.
function pairedDots(plot, points, paired) {
  const those = (linked) =>
    points.filter((point, k) => paired[k] === linked && !point.includes(null));
  return [plot.dots(those(true), "accent"), plot.dots(those(false), "warm")];
}

function signalCard({ number, seconds, points, paired, inhaling }) {
  const at = seconds ?? number;
  const signal = points.map(([first], k) => [at[k], first]);
  const across = {
    range: extent(at),
    title: seconds ? "seconds" : "sample",
    step: seconds ? 0 : 1,
  };
  const up = {
    range: extent(
      points.map(([first]) => first),
      0.05,
    ),
    title: "component 1",
  };
  const drawn = chart(260, across, up, (plot) => [
    plot.line(
      signal.filter((point) => !point.includes(null)),
      "faint",
    ),
    pairedDots(plot, signal, paired),
  ]);
  const sign = inhaling ? "which rises on inhaling if the pairs hold" : "whose sign is unknown";
  return fullCard("Signal", `The first component, ${sign}.`, drawn, pairingLegend());
}

function errorsCard({ held_out_error, excess_error, error_at_lag, tested_against }) {
  if (typeof held_out_error !== "number") return null;
  const errors = [
    ["chance", 1, "quiet"],
    ["as paired", held_out_error, "accent"],
    ["beyond noise", excess_error, "warm"],
    ["at the lag", error_at_lag, "text"],
  ].filter(([, value]) => typeof value === "number");
  const across = { range: places(errors.length), title: "", step: 1, label: (k) => errors[k][0] };
  const up = { range: [0, Math.max(...errors.map(([, value]) => value))], title: "error" };
  const drawn = chart(300, across, up, (plot) =>
    errors.map(([, value, colour], k) => plot.bars([[k, value]], colour)),
  );
  const about = `How badly pairs with ${tested_against ?? "the others"} are predicted when they are
    left out of the fit. Noise alone can raise it; the part beyond noise comes from wrong pairs.`;
  return card("Held-out error", about, drawn);
}

function spaceCard({ points, others, paired }) {
  const all = [...others, ...points];
  const drawn = scatter(all, { title: "", values: all.map(() => 0) }, (plot, placed) => [
    plot.dots(placed.slice(0, others.length), "faint", 8),
    pairedDots(plot, placed.slice(others.length), paired),
  ]);
  const about = "Grey is a sample of all the datasets. This one should lie over it.";
  return card("Common space", about, drawn);
}

function gatesCard({ gates, inhaling }) {
  if (!gates) return null;
  const totals = gates.map(([linked, alone]) => linked + alone);
  const across = { range: places(gates.length), title: "gate", step: 1 };
  const up = { range: [0, Math.max(...totals)], title: "samples", step: 1 };
  const drawn = chart(200, across, up, (plot) => [
    plot.bars([...totals.entries()], "warm"),
    plot.bars(
      gates.map(([linked], gate) => [gate, linked]),
      "accent",
    ),
  ]);
  const first = inhaling ? "end-inhale" : "where the signal is highest";
  return fullCard("Gates", `Gate 0 is ${first}.`, drawn, pairingLegend());
}

export function panel(data) {
  const cards = [signalCard(data), errorsCard(data.quality), spaceCard(data), gatesCard(data)];
  return element("div.cards", cards);
}
