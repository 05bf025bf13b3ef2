// Type a request, and see what the agent would be told, what not, and why.

import { post } from "./api.js";
import { field, fill, form, h } from "./dom.js";
import { card } from "./lesson.js";

// They outlast the page, so that nothing typed is lost, and the answer comes again after a change.
const task = h("textarea", { required: true, rows: 3 });
const user = h("input", { autocomplete: "off" });
let asked = null;

export async function tryPage() {
  const answer = h("section", { ariaLive: "polite" });
  const ask = async (request) => {
    asked = null;
    fill(answer);
    fill(answer, advice(await post("preview", request)));
    asked = request;
  };
  if (asked) await ask(asked).catch((error) => fill(answer, h("p.problem", {}, error.message)));
  const fields = [
    field("What might someone ask?", task, "Nothing is stored or counted."),
    field("As this user", user, "Leave it empty for someone new."),
  ];
  const submit = () => ask({ task: task.value, user: user.value.trim() || null });
  return [h("h1", {}, "Try a request"), form(submit, fields, h("button.main", {}, "Show the advice")), answer];
}

function advice({ prompt, lessons, left_out, reasons }) {
  const cards = (own, opening) =>
    h("ul.panel", {}, own.map((x) => card(x, { why: `${opening}: ${reasons[x.id]}.` })));
  const exact = h("details", {}, h("summary", {}, "The exact words"), h("pre", {}, prompt));
  return [
    lessons.length
      ? [h("h2", {}, "It would be told"), cards(lessons, "Sent"), exact]
      : h("p.panel.empty", {}, "It would be told nothing. No lesson fits this request."),
    left_out.length > 0 && h("section", {}, h("h2", {}, "The nearest that it would not"), cards(left_out, "Left out")),
  ];
}
