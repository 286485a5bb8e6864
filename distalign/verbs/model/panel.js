// The panel of one modelled subject.
import { chart, places } from "charts";
import { element, fullCard } from "dom";
import { HOW_TO_MOVE, Viewer } from "viewer";

const ABOUT_MODEL = `The anatomy at its time-averaged position, and moved to each bin. “Motion” is
  how far tissue moves in an ordinary breath; in uniform tissue it is interpolated. “Left
  unexplained” is the error in frames that the motion was not fitted to, beyond their noise, as a
  share of the tissue's brightness. A beating heart shows there. ${HOW_TO_MOVE}`;

function unexplainedCard(shares) {
  const across = { range: places(shares.length), title: "slice, stack after stack", step: 1 };
  const up = { range: [0, Math.max(1, ...shares)], title: "share of the change" };
  const drawn = chart(190, across, up, (plot) => plot.bars([...shares.entries()], "accent"));
  const about = "The error in held-out frames, as a share of the change in an average slice.";
  return fullCard("Left unexplained, by slice", about, drawn);
}

export function panel({ view, quality }) {
  return element(
    "div.cards",
    fullCard("Image and motion", ABOUT_MODEL, new Viewer(view, { play: true }).node),
    unexplainedCard(quality.unexplained_by_slice),
  );
}
