// One lesson: in a list, and in full.

import { get } from "./api.js";
import { actions, decide } from "./decisions.js";
import { button, closeDialog, fill, h, openDialog } from "./dom.js";
import { runAddress } from "./run.js";
import { AUDIENCES, KINDS, REACH, capital, comparison, counted, moment, points, standing } from "./words.js";

export const lessonLink = (lesson) => button(h("span", {}, lesson.text), () => show(lesson.id), "text");

export function card(lesson, { box, buttons = actions(lesson), note, why } = {}) {
  const [label, colour] = standing(lesson);
  const audience = lesson.how_to_share && AUDIENCES[lesson.audience];
  const facts = [KINDS[lesson.kind], lesson.tool ? `For ${lesson.tool}` : REACH[lesson.reach], audience, note].filter(Boolean).join(" · ");
  const body = [
    lesson.kind === "example" && h("p.asked", {}, lesson.task),
    lessonLink(lesson),
    h("p.facts", {}, h(`span.badge.${colour}`, {}, label), facts),
    lesson.group === "pending" && h("p.facts.origin", {}, capital(lesson.origin)),
    lesson.group === "pending" && lesson.guard && h("p.facts", {}, "Its guard: ", h("code", {}, lesson.guard)),
    lesson.refusal && h("p.facts", {}, `It waits because ${lesson.refusal}.`),
    lesson.dispute && h("p.facts", {}, `An agent says: ${lesson.dispute}`),
    (lesson.group === "harmful" || lesson.proven) && lesson.effect && h("p.facts", {}, comparison(lesson, "it")),
    why && h("p.facts", {}, why),
  ];
  const whole = h("li.card", {}, box, h("div.body", {}, body), h("div.actions", {}, buttons));
  whole.dataset.id = lesson.id;
  return whole;
}

// Cards with boxes to tick, under a bar that acts on the ticked ones.
export function selectable(lessons, choices) {
  const boxes = lessons.map(({ id, text }) =>
    h("input", { type: "checkbox", value: id, ariaLabel: `Select: ${text.slice(0, 80)}` }),
  );
  const ticked = () => lessons.filter((_, place) => boxes[place].checked && boxes[place].isConnected);
  const all = h("input", { type: "checkbox", ariaLabel: "Select all shown" });
  const label = h("span", {}, "Select all shown");
  const bulk = h("div.actions", { role: "group", ariaLabel: "For the selected lessons" });
  const onchange = ({ target }) => {
    if (target === all) for (const box of boxes) box.checked = all.checked;
    const count = ticked().length;
    all.checked = count > 0 && count === boxes.filter((box) => box.isConnected).length;
    all.indeterminate = count > 0 && !all.checked;
    // Approving also revives what was rejected or harmful, and shares what is private.
    const waiting = ticked().filter(({ group }) => group === "pending");
    const approve = waiting.length < count ? `Approve ${waiting.length} waiting` : "Approve";
    const to = (action) =>
      action === "approve"
        ? waiting.length > 0 && button(approve, () => decide(action, waiting))
        : button(capital(action), () => decide(action, ticked()));
    fill(label, count ? `${count} selected` : "Select all shown");
    fill(bulk, count > 0 && choices.map(to));
  };
  const bar = h("div.bar", {}, h("label.choice", {}, all, label), bulk);
  const cards = lessons.map((lesson, place) => card(lesson, { box: boxes[place] }));
  return h("div.panel", { onchange }, bar, h("ul", {}, cards));
}

async function show(id) {
  const lesson = await get(`lessons/${id}`);
  const isKept = lesson.run_id && (await get(`runs/${encodeURIComponent(lesson.run_id)}`).catch(() => null));
  const run = isKept && h("a", { href: runAddress(lesson.run_id), onclick: closeDialog }, "Open its run");
  const part = (title, ...content) => content[0] && [h("h3", {}, title), content];
  const quoted = (text) => text && h("blockquote", {}, text);
  const earlier = (words) => words && h("p.facts", {}, `It said: ${words}`);
  const event = ({ at, what, by, replaced }) =>
    h("li", {}, h("time", {}, moment(at)), capital(what), by && `, by ${by}`, earlier(replaced));
  const cost = `It adds about ${counted(Math.round(lesson.tokens / lesson.prompts), "token")}.`;
  openDialog(
    KINDS[lesson.kind],
    h("p.statement", {}, lesson.text),
    h("div.actions", {}, actions(lesson)),
    part(
      "Does it help?",
      h("p", {}, lesson.verdict),
      lesson.withheld > 0 && h("p", {}, comparison(lesson, "it")),
      lesson.effect && range(lesson.effect),
      lesson.prompts > 0 && h("p.facts", {}, `Used ${counted(lesson.prompts, "time")}. ${cost}`),
    ),
    part(`Checked before ${lesson.tool}`, quoted(lesson.guard)),
    part("A guard that waits for its backtest", quoted(lesson.proposed_guard)),
    part("Who hears it", h("p", {}, `${AUDIENCES[lesson.audience]}. ${lesson.how_to_share ?? ""}`)),
    part("Where it came from", h("p", {}, capital(lesson.origin.split(", on the task: ")[0])), run),
    part("An agent says that it is wrong", quoted(lesson.dispute)),
    part("The request", quoted(lesson.task)),
    part("What went wrong", quoted(lesson.failure)),
    part("The steps", quoted(lesson.steps)),
    part("Expires", lesson.expires && h("p", {}, moment(lesson.expires))),
    part("History", h("ol.history", {}, lesson.history.map(event))),
  );
}

// A gain and its interval, on a line from -100 to +100 points.
function range({ gain, low, high }) {
  const place = (value) => `${50 + 50 * value}%`;
  const [span, dot] = [h("i.span"), h("i.dot")];
  Object.assign(span.style, { left: place(low), right: place(-high) });
  dot.style.left = place(gain);
  const said = `${points(gain)} points, and likely between ${points(low)} and ${points(high)}`;
  const line = h(`div.range.${low > 0 ? "good" : high < 0 ? "bad" : "off"}`, {}, span, dot);
  const ends = h("div.spread.facts", {}, ["Harms", said, "Helps"].map((x) => h("span", {}, x)));
  return h("figure", {}, line, ends);
}
