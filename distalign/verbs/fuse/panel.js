// The panel of one fused subject.
import { scatter } from "charts";
import { element, fullCard, quiet } from "dom";
import { formatted } from "measures";
import { HOW_TO_MOVE, Viewer } from "viewer";
import { thumbnail } from "volumes";

function fusedCard({ view, quality }, viewer) {
  const { shape, spacing, unit } = view.space;
  const axes = shape[0] > 1 ? [0, 1, 2] : [1, 2];
  const sizes = (size) => axes.map((axis) => formatted(size(axis), null)).join(" × ");
  const [noise, average] = [quality.noise, quality.average_error].map((x) => formatted(x, null));
  const about = [
    `The grid has ${axes.map((axis) => shape[axis]).join(" × ")} points, and spans
     ${sizes((axis) => shape[axis] * spacing[axis])} ${unit}. Where coverage is black, no patch of
     this pose looked. Bright disagreement means mixed poses or misaligned patches. `,
    average && `On its scale the noise is ${noise}, and the plain average's error ${average}. `,
    shape[0] > 1 && HOW_TO_MOVE,
  ];
  return fullCard(shape[0] > 1 ? "Fused volume" : "Fused picture", about, viewer.node);
}

function galleryCard({ view, count }, viewer) {
  const buttons = view.steps.map((title, step) => {
    const onclick = () => {
      viewer.stopAt(step);
      viewer.node.scrollIntoView({ block: "nearest" });
    };
    return element("button", { onclick }, thumbnail(view, view.layers[0], step), quiet(title));
  });
  viewer.onShow(() => {
    for (const [step, button] of buttons.entries()) button.ariaPressed = step === viewer.step;
  });
  const some = buttons.length < count && `${buttons.length} of the ${count} are pictured. `;
  return fullCard("Poses", [some, "Choose one to see it above."], element("div.gallery", buttons));
}

function manifoldCard({ points, poses, poseOf, count }, viewer) {
  const shares = poseOf.map((pose) => pose / (count - 1));
  const drawn = scatter(points, { title: "patch", values: [...points.keys()] }, (plot, placed) => [
    plot.shadedDots(placed, shares),
    plot.dots(
      placed.filter((_, k) => poseOf[k] === poses[viewer.step]),
      "text",
      6,
    ),
  ]);
  viewer.onShow(drawn.redraw);
  const about = "One dot a patch, coloured by pose; the large ones belong to the pose shown.";
  return fullCard("Manifold", about, drawn);
}

export function panel(data) {
  const viewer = new Viewer(data.view);
  const ofPoses = data.count > 1 && [galleryCard(data, viewer), manifoldCard(data, viewer)];
  return element("div.cards", fusedCard(data, viewer), ofPoses);
}
