// What a reviewer can do to lessons. Each change offers its undoing.

import { changed, post } from "./api.js";
import { button, closeDialog, field, fill, form, h, notify, openDialog } from "./dom.js";
import { counted } from "./words.js";

const DONE = { approve: "put to use for everyone", reject: "rejected", retire: "retired", uphold: "kept" };

export async function decide(action, lessons, control) {
  const { undo } = await postSeen("decisions", lessons, { action });
  const count = lessons.filter(({ id }) => id in undo).length;
  if (!count) return notify(`Nothing changed: already ${DONE[action]}, or out of use.`);
  done(`${counted(count, "lesson")} ${DONE[action]}.`, () => post("undo", { undo }), lessons, control);
}

export async function settle(pair, kept, control) {
  const { undo } = await postSeen("conflicts", pair, { keep: kept.map(({ id }) => id) });
  const said = kept.length > 1 ? "Both are kept." : "One is in use, and the other is retired.";
  done(said, () => post("undo", { undo }), pair, control);
}

// Each lesson goes with the version that is shown, so that a colleague's change is not overturned.
function postSeen(path, lessons, body) {
  const ids = lessons.map(({ id }) => id);
  const versions = Object.fromEntries(lessons.map(({ id, version }) => [id, version]));
  return post(path, { ...body, ids, versions }).catch((error) => {
    if (error.status === 409) changed();
    throw error;
  });
}

export function actions(lesson) {
  const to = (label, action, kind) => button(label, (own) => decide(action, [lesson], own), kind);
  const shares = lesson.how_to_share ? " for everyone" : "";
  const reword = button("Edit", () => edit(lesson));
  const first = lesson.dispute ? to("It is right", "uphold") : lesson.how_to_share && to("Share", "approve");
  return {
    pending: [to(`Approve${shares}`, "approve", "main"), reword, to("Reject", "reject")],
    harmful: [to("Reject for good", "reject"), to(`Try it again${shares}`, "approve")],
    used: [first, reword, to("Retire", "retire"), to("Reject", "reject")],
    unused: [to(`Use it again${shares}`, "approve")],
  }[lesson.group];
}

function edit(lesson) {
  const text = h("textarea", { required: true, maxLength: 4000, rows: 4, value: lesson.text });
  const trial = h("input", { type: "checkbox", checked: lesson.status === "trial" });
  const save = async () => {
    const body = { text: text.value, trial: trial.checked, version: lesson.version };
    const { undo } = await post(`lessons/${lesson.id}/edit`, body);
    done("Saved, and in use.", () => post("undo", { undo }));
  };
  const submit = h("button.main", {}, "Save and use");
  openDialog("Edit", form(save, field("What the agent is told", text), measuring(trial), submit));
}

export function measuring(box) {
  return h("label.choice", {}, box, "Measure whether it helps, by leaving it out now and then");
}

// After a decision on a card nothing moves, so a second click cannot land on the next lesson.
export function done(message, undo, lessons = [], control = null) {
  const takeBack = async () => {
    await undo();
    notify("Undone.");
    changed();
  };
  const place = control?.closest(".pair") ?? control?.closest("main .card");
  if (!place) {
    closeDialog();
    notify(message, button("Undo", takeBack, "main"));
    return changed();
  }
  const texts = lessons.map(({ text }) => text).join(" / ");
  // The lesson may stand on this page twice, and the other copy is now out of date.
  const copies = lessons.flatMap(({ id }) => [...document.querySelectorAll(`main [data-id="${CSS.escape(id)}"]`)]);
  for (const copy of new Set(copies.map((x) => x.closest(".pair") ?? x))) {
    if (copy !== place && !copy.matches(".pair")) replace(copy, message, texts);
  }
  replace(place, message, texts, button("Undo", takeBack, "inline")).focus({ preventScroll: true });
}

function replace(place, message, texts, undo) {
  const said = h("p", { tabIndex: -1 }, h("b", {}, message), " ", undo);
  const body = h("div.body", {}, said, h("p.facts.origin", {}, texts));
  place.style.height = `${place.offsetHeight}px`;
  place.classList.add("settled");
  fill(place, place.matches(".pair") ? h("li.card", {}, body) : body);
  place.dispatchEvent(new Event("change", { bubbles: true }));
  return said;
}
