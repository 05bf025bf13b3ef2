// The first page: whether memory helps, and what needs a person.

import { get } from "./api.js";
import { addRule, decide } from "./decisions.js";
import { button, fill, h } from "./dom.js";
import { card, selectable } from "./lesson.js";
import { UNEVEN, comparison, counted, money, number, percent, points } from "./words.js";

const SHOWN = 10;

export async function reviewPage() {
  const conflicts = get("conflicts", { limit: SHOWN }); // the slowest, so the rest does not wait
  const listed = (group) => get("lessons", { group, limit: SHOWN });
  const [week, pending, harmful] = await Promise.all([
    get("summary"),
    listed("pending"),
    listed("harmful"),
  ]);
  const quiet = !pending.total && !harmful.total;
  if (quiet && !(await get("lessons", { limit: 0 })).total) return firstSteps();
  const rivals = h("div", {}, h("p.facts", {}, "Looking for lessons that conflict…"));
  conflicts.then(
    ({ pairs, total }) => fill(rivals, total ? conflicting(pairs, total) : quiet && allClear()),
    (error) => fill(rivals, h("p.problem", {}, error.message)),
  );
  const waiting = "The agent has learned these, and uses none until you approve it.";
  const stopped = "The agent did worse with these, so it has stopped using them.";
  return [
    h("h1", {}, "The last seven days"),
    figures(week),
    section("Waiting for approval", pending.total, waiting, "pending", () =>
      selectable(pending.lessons, ["approve", "reject"]),
    ),
    rivals,
    section("Found harmful", harmful.total, stopped, "harmful", () =>
      h("ul.panel", {}, harmful.lessons.map((lesson) => card(lesson))),
    ),
  ];
}

function figures(week) {
  const tile = (title, figure, note, colour = "even") =>
    h("div.tile", {}, h("h2", {}, title), h(`p.figure.${colour}`, {}, figure), h("p.facts", {}, note));
  const tokens = counted(week.tokens, "token");
  const price = money(week);
  const each = `About ${number(Math.round(week.tokens / week.runs))} a request. A token is most of a word.`;
  return h(
    "div.tiles",
    {},
    tile("Has memory helped?", ...verdict(week)),
    tile(...firstAttempts(week)),
    price
      ? tile("What it cost", price, `At list prices, for ${tokens}. ${each}`)
      : tile("What it cost", tokens, week.runs ? each : "There was no request."),
  );
}

function firstAttempts({ runs, graded, passed }) {
  const checked = `${counted(graded, "answer")} checked, of ${number(runs)}.`;
  if (!graded) return ["Right the first time", "Not known", "No answer was checked."];
  if (passed || graded === runs) return ["Right the first time", percent(passed, graded), checked];
  const rate = `${((100 * graded) / runs).toLocaleString("en", { maximumSignificantDigits: 2 })} in 100`;
  return ["Known to be wrong", rate, `${number(graded)} of ${counted(runs, "answer")}. No pass was recorded.`];
}

function verdict(week) {
  if (!week.shown && !week.withheld) {
    return ["Not measured", "To find out, have an engineer start the service with --control 0.05."];
  }
  const lacks = "Requests without memory still get the rules that a person added.";
  if (!week.learned) return ["Nothing to compare", `Nothing has been learned yet. ${lacks}`];
  if (week.finding === "uneven") return ["Cannot tell", `${UNEVEN} ${comparison(week, "memory")}`];
  if (!week.effect) return ["Too early to say", "There is nothing to compare yet."];
  const { gain, low, high } = week.effect;
  const likely = `The gain is likely between ${points(low)} and ${points(high)} points.`;
  const note = `${comparison(week, "memory")} ${likely} ${lacks}`;
  if (week.finding === "helps") return [`Yes, ${points(gain)} points`, note, "good"];
  if (week.finding === "harms") return [`No, ${points(gain)} points`, note, "bad"];
  const more = week.runs_needed ? ` It takes about ${counted(week.runs_needed, "more request")}.` : "";
  return ["Too early to say", note + more];
}

function section(title, total, explanation, group, content) {
  const more = group && total > SHOWN && h("a", { href: `#lessons?group=${group}` }, "See them all");
  const heading = h("h2", {}, title, h("span.count", {}, number(total)));
  const head = [h("div.spread", {}, heading, more), h("p.facts", {}, explanation)];
  return total > 0 && h("section", {}, head, content());
}

function conflicting(pairs, total) {
  const keeping = (lesson, other, note) => {
    const keep = button("Keep only this", () => decide("retire", [other]));
    return card(lesson, { buttons: [keep], note });
  };
  const both = ([older, newer]) =>
    h("ul.panel.pair", {}, keeping(older, newer, "Older"), keeping(newer, older, "Newer"));
  const advice = "These may say opposite things. If both are right, leave them.";
  const shown = total > SHOWN ? ` The latest ${SHOWN} are shown.` : "";
  return section("May conflict", total, advice + shown, null, () => pairs.map(both));
}

function allClear() {
  const note = h("p.facts", {}, "No lesson waits, conflicts or has done harm.");
  return h("section.panel.empty", {}, h("h2", {}, "Nothing needs you"), note);
}

function firstSteps() {
  const code = (text) => h("code", {}, text);
  const address = (path) => code(new URL(path, location.href).href);
  const step = (title, ...text) => h("li", {}, h("b", {}, title), h("p.facts", {}, text));
  return h(
    "section.panel.empty",
    {},
    h("h1", {}, "Nothing has been learned yet"),
    h("p", {}, "Lessons appear here as your agent works. There are three ways to begin."),
    h(
      "ol.steps",
      {},
      step("Write a rule yourself.", "The agent gets it with its next request."),
      step("Connect an agent.", "Give an engineer ", address("mcp"), " or ", address("openapi.json")),
      step("Learn from past chats.", "An engineer can run ", code("reflexion learn chats.jsonl")),
    ),
    button("Add a rule", addRule, "main"),
  );
}
