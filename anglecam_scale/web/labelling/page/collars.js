// The one slot holds an answer of maize/trials/answers.py, or null for the model's own.
import { album, draw, edit, needPhoto, open, start, undo } from "./album.js";
import { drawCollars, isLeftOut, pointsOf, shownCollars } from "./collar_drawing.js";
import { watchControls } from "./controls.js";
import { ui } from "./frame.js";
import { dismiss, explain, inTurn } from "./queue.js";
import { isInPhoto, toggleZoom, view, watchStage, zoomAbout } from "./stage.js";

const POINTS = ["junction", "leaf", "stem"], NO_COLLAR = "no_collar", ANSWER = "answer";
let clicks = []; // of an unfinished correction
let chosenAt = null; // a place, since an edit may put the collars in another order

const answerOf = (points) => Object.fromEntries(POINTS.map((point, at) => [point, points[at]]));

function chosen() {
  const place = clicks[0] ?? chosenAt, collars = shownCollars(album.label);
  const distance = (collar) => Math.hypot(collar.junction_x - place[0], collar.junction_y - place[1]);
  return place ? collars.toSorted((a, b) => distance(a) - distance(b))[0] : collars[0];
}

// The clicks that would give this collar. A line that leaves the photo is shortened.
function clicksOf(collar) {
  const [junction, ...ends] = pointsOf(collar);
  const within = (end) =>
    [1, 0.5, 0.25]
      .map((share) => (share === 1 ? end : end.map((at, axis) => junction[axis] + (at - junction[axis]) * share)))
      .find(isInPhoto);
  const points = [junction, ...ends.map(within)];
  if (points.length < POINTS.length || !points.every((point) => point && isInPhoto(point))) {
    throw new Error("Refused: the model's answer lacks a point in the photo. Click all three.");
  }
  const turned = isLeftOut(collar) || collar.marked_turned;
  return turned == null ? answerOf(points) : { ...answerOf(points), turned };
}

// Steps

async function answer(after) {
  try {
    await edit(ANSWER, after);
  } finally {
    clicks = [];
  }
}

function plant() {
  const own = album.label.answer;
  return own?.edits ? own : { edits: own?.junction ? [own] : [] };
}

const withEdit = (one) => ({ ...plant(), edits: [...plant().edits, one] });
const place = (one) => answer(album.label.whole ? withEdit(one) : one);

async function accept() {
  await needPhoto("accepting the model's answer");
  const { model, answer: own, whole } = album.label;
  if (clicks.length) explain("Finish your clicks, or drop them with Esc.");
  else if (own) explain("Your answer stands. To accept the model's instead, clear yours first.");
  else await answer(!model.length ? NO_COLLAR : whole ? plant() : clicksOf(chosen()));
}

function click(point) {
  clicks.push(point.map((at) => Math.round(at * 10) / 10));
  if (clicks.length < POINTS.length) return;
  chosenAt = clicks[0];
  return place(answerOf(clicks));
}

// A step that is about the chosen collar. Its button says whether it applies to this photo.
const onChosen = (button, step) => async () => {
  await needPhoto("changing a collar");
  draw();
  if (button.disabled) return explain(chosen() ? button.dataset.whyNot : "Click a collar's three points first.");
  const collar = chosen();
  chosenAt = pointsOf(collar)[0];
  await step(collar);
};

const turn = onChosen(ui.turned, (collar) => place({ ...clicksOf(collar), turned: !isLeftOut(collar) }));
const single = onChosen(ui.single, (collar) => answer(clicksOf(collar)));
const whole = onChosen(ui.whole, (collar) => {
  const { from_foot, ...ofAnyStem } = plant();
  return answer({ ...(collar.stem_number === 1 ? plant() : ofAnyStem), main: chosenAt });
});
const foot = onChosen(ui.foot, () => answer({ ...plant(), from_foot: !shownCollars(album.label)[0].from_foot }));
const remove = onChosen(ui.remove, (collar) => {
  const [junction, leaf] = pointsOf(collar);
  return answer(withEdit({ false_junction: junction, false_leaf: leaf }));
});

function choose(collar) {
  if (collar) [clicks, chosenAt] = [[], pointsOf(collar)[0]];
}

function chooseNext(step) {
  const upward = shownCollars(album.label).toSorted(
    (a, b) => a.stem_number - b.stem_number || a.leaf_number - b.leaf_number || b.junction_y - a.junction_y,
  );
  choose(upward.at((upward.indexOf(chosen()) + step) % upward.length));
}

// Input

const page = {
  slots: (label) => new Map([[ANSWER, label.answer]]),
  describe: (_, value) =>
    !value ? "clearing your answer" : value === NO_COLLAR ? '"no collar"' : "your answer",
  turnTo: () => ([clicks, chosenAt] = [[], null]),
  isUnsaved: () => clicks.length > 0,
  settle: () => true,
  draw: () => drawCollars(clicks, chosen(), (collar) => inTurn(() => choose(collar))),
};

const queued = (step) => () => inTurn(step);

const focus = () => clicks[0] ?? (chosen() ? pointsOf(chosen())[0] : [view.x, view.y]);

watchControls(
  {
    left: { keys: ["arrowleft"], run: queued(() => open(album.index - 1)) },
    right: { keys: ["arrowright"], run: queued(() => open(album.index + 1)) },
    higher: { keys: ["arrowup"], run: queued(() => chooseNext(1)) },
    lower: { keys: ["arrowdown"], run: queued(() => chooseNext(-1)) },
    turned: { keys: ["t"], run: queued(turn) },
    remove: { keys: ["d"], run: queued(remove) },
    single: { keys: ["s"], run: queued(single) },
    whole: { keys: ["w"], run: queued(whole) },
    foot: { keys: ["f"], run: queued(foot) },
    accept: { keys: ["a"], run: queued(accept) },
    none: { keys: ["x"], run: queued(() => answer(NO_COLLAR)) },
    clear: { keys: ["delete", "backspace"], run: queued(() => clicks.splice(0).length || answer(null)) },
    undo: { keys: ["u"], run: queued(() => clicks.pop() || undo()) },
    cancel: { keys: ["escape"], run: queued(() => clicks.splice(0).length || dismiss()) },
    zoom: { keys: ["z"], run: queued(() => toggleZoom(focus())) },
    closer: { keys: ["+", "="], run: queued(() => zoomAbout(clicks[0] ?? [view.x, view.y], 1.5)) },
    further: { keys: ["-"], run: queued(() => zoomAbout([view.x, view.y], 1 / 1.5)) },
  },
  page,
);

watchStage((point) => {
  const { index } = album;
  if (isInPhoto(point)) inTurn(() => index === album.index && album.label && click(point));
}, draw);

start(page);
