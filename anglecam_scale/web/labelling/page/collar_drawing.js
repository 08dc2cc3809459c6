// The collars of the open photo: on the photo itself, and in the panel.
import { album } from "./album.js";
import { element, shape, ui } from "./frame.js";
import { frame } from "./stage.js";

export const shownCollars = (label) => label?.corrected ?? label?.model ?? [];

export const pointsOf = (collar) =>
  ["junction", "leaf", "stem"]
    .map((point) => [collar[`${point}_x`], collar[`${point}_y`]])
    .filter(([x]) => x != null);

// As in maize_leaves: a corrected collar counts unless the user says that it is turned.
export const isLeftOut = (collar) => Boolean(collar.corrected ? collar.marked_turned : collar.turned);

const singlesOutNothing = (collars) => collars[0]?.singled_out === false;

export function drawCollars(clicks, chosen, onChoice) {
  const { label, photo } = album, collars = shownCollars(label), scale = frame();
  [...ui.steps.children].forEach((step, at) => step.classList.toggle("due", at === clicks.length));
  ui.angles.hidden = Boolean(label?.whole && collars.length);
  writeAngles(ui.model, label?.model, label?.corrected ? label.model[0] : chosen);
  writeAngles(ui.yours, label?.corrected, collars[0]);
  ui.doubt.textContent = chosen ? doubt(chosen) : "";
  ui.mode.textContent = chosen ? mode(label, collars) : "";
  list(collars.length > 1 || label?.whole ? collars : [], chosen, onChoice);

  ui.turned.disabled = ui.whole.disabled = !chosen;
  ui.remove.disabled = ui.foot.disabled = !chosen || !label.whole;
  ui.single.disabled = !chosen || (!label.position && singlesOutNothing(label.model));
  ui.turned.ariaPressed = Boolean(chosen && isLeftOut(chosen));
  ui.foot.ariaPressed = Boolean(label?.whole && collars[0]?.from_foot);
  ui.marks.replaceChildren(...(label && photo === "shown" ? marks(label, clicks, chosen, scale) : []));
}

function doubt(collar) {
  const whose = collar.corrected ? "Your collar" : `Confidence ${collar.confidence.toFixed(2)}`;
  if (isLeftOut(collar)) return `${whose}. It is turned to or from the camera, and so left out.`;
  return collar.turned ? `${whose}. It looks turned, but counts unless you press T.` : whose;
}

function mode({ whole, position }, collars) {
  if (whole) {
    if (collars[0].from_foot == null && collars[0].turn_deg != null) {
      return "Leaves lie at the foot. Check the lowest collars, then press From foot.";
    }
    const start = collars[0].from_foot ? "the stem's foot" : "the frame's edge";
    return `Leaves are numbered from ${start}. Three clicks correct a collar, or add one.`;
  }
  if (!singlesOutNothing(collars)) return "";
  return `Which leaf is “${position}”? Click its three points, or choose it and press S.`;
}

function writeAngles(row, collars, collar) {
  const angles = collars ? [collar?.angle_from_stem_deg, collar?.angle_from_horizontal_deg] : [];
  const [fromStem = "", fromHorizontal = ""] = angles.map((x) => (x == null ? "" : `${x.toFixed(1)}°`));
  row.cells[1].textContent = collars?.length === 0 ? "no collar" : fromStem;
  row.cells[2].textContent = fromHorizontal;
}

function words(collar) {
  const angle = `${(collar.angle_from_stem_deg ?? collar.angle_from_horizontal_deg).toFixed(0)}°`;
  const stem = collar.stem_number > 1 ? `stem ${collar.stem_number}, ` : "";
  const number = collar.leaf_number ? `${collar.leaf_number}: ` : "";
  return `${stem}${number}${angle}${isLeftOut(collar) ? " turned" : ""}${collar.corrected ? " ✓" : ""}`;
}

// Buttons are kept from one drawing to the next, or a press would be lost halfway.
function list(collars, chosen, onChoice) {
  const sorted = collars.toSorted((a, b) => a.stem_number - b.stem_number || a.leaf_number - b.leaf_number);
  if (ui.collars.children.length !== sorted.length) {
    ui.collars.replaceChildren(...sorted.map(() => element("button", {})));
  }
  sorted.forEach((collar, at) => {
    const button = ui.collars.children[at];
    if (button.textContent !== words(collar)) button.textContent = words(collar);
    Object.assign(button, { ariaPressed: collar === chosen, onclick: () => onChoice(collar) });
  });
}

function marks({ model, corrected, whole }, clicks, chosen, scale) {
  const collars = corrected ?? model, radius = (collars.length > 2 ? 5 : 8) * scale;
  const mark = ([junction, ...ends], kinds, ...more) =>
    shape(
      "g",
      { class: `collar ${kinds.filter(Boolean).join(" ")}` },
      ...ends.map((end, at) => shape("path", { class: at ? "stem" : "midrib", d: `M${junction}L${end}` })),
      shape("circle", { cx: junction[0], cy: junction[1], r: radius }),
      ...more,
    );
  const number = ({ leaf_number: text, leaf_x: x, leaf_y: y, junction_x }) =>
    shape("text", { x: x + Math.sign(x - junction_x) * 14 * scale, y, "font-size": 15 * scale }, `${text}`);
  const shown = (collar) => {
    const weight = collar.corrected ? "own" : collar === chosen && !clicks.length ? "" : whole ? "other" : "faint";
    const kinds = [weight, collar === chosen && collars.length > 1 && "chosen", isLeftOut(collar) && "turned"];
    return mark(pointsOf(collar), kinds, ...(collar.leaf_number && collars.length > 1 ? [number(collar)] : []));
  };
  const isKept = (collar) => collars.some((x) => `${pointsOf(x)}` === `${pointsOf(collar)}`);
  return [
    ...model.filter((collar) => !isKept(collar)).map((collar) => mark(pointsOf(collar), ["faint"])),
    ...collars.filter((collar) => whole || !(clicks.length && collar.corrected)).map(shown),
    ...(clicks.length ? [mark(clicks, ["own"])] : []),
  ];
}
