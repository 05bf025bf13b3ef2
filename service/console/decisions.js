// What a reviewer can do to lessons. Each change offers its undoing.

import { changed, post, send } from "./api.js";
import { button, closeDialog, field, form, h, notify, openDialog } from "./dom.js";
import { counted } from "./words.js";

const DONE = { approve: "put to use for everyone", reject: "rejected", retire: "retired" };

// Each lesson goes with the version that is shown, so that a colleague's change is not overturned.
export async function decide(action, lessons) {
  const ids = lessons.map(({ id }) => id);
  const versions = Object.fromEntries(lessons.map(({ id, version }) => [id, version]));
  const { undo } = await post("decisions", { action, ids, versions }).catch((error) => {
    if (error.status === 409) changed();
    throw error;
  });
  const count = ids.filter((id) => id in undo).length;
  if (!count) return notify(`Nothing changed: already ${DONE[action]}, or out of use.`);
  done(`${counted(count, "lesson")} ${DONE[action]}.`, () => post("undo", { undo }));
}

export function actions(lesson) {
  const to = (label, action, kind) => button(label, () => decide(action, [lesson]), kind);
  const shares = lesson.how_to_share ? " for everyone" : "";
  const reword = button("Edit", () => edit(lesson));
  return {
    pending: [to(`Approve${shares}`, "approve", "main"), reword, to("Reject", "reject")],
    harmful: [to("Reject for good", "reject"), to(`Try it again${shares}`, "approve")],
    used: [lesson.how_to_share && to("Share", "approve"), reword, to("Retire", "retire"), to("Reject", "reject")],
    unused: [to(`Use it again${shares}`, "approve")],
  }[lesson.group];
}

export function addRule() {
  const text = h("textarea", { required: true, maxLength: 4000, rows: 3 });
  const task = h("input");
  const trial = h("input", { type: "checkbox" });
  const save = async () => {
    const rule = { text: text.value, task: task.value.trim() || null, trial: trial.checked };
    const { id } = await post("lessons", rule);
    done("Rule added.", () => send("DELETE", `lessons/${id}`));
  };
  const fields = [
    field("What should the agent do?", text, "Such as: Give prices in euros."),
    field("Only for requests like this one", task, "Leave it empty for every request."),
  ];
  openDialog("Add a rule", form(save, fields, measuring(trial), h("button.main", {}, "Add rule")));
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

function measuring(box) {
  return h("label.choice", {}, box, "Measure whether it helps, by leaving it out now and then");
}

function done(message, undo) {
  const takeBack = async () => {
    await undo();
    notify("Undone.");
    changed();
  };
  const offer = button("Undo", takeBack, "main");
  closeDialog();
  notify(message, offer);
  changed();
}
