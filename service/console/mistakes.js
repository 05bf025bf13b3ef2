// The first page: what harms and helps, and then what the agent keeps getting wrong.

import { addRule } from "./adding.js";
import { get } from "./api.js";
import { button, fill, h, link } from "./dom.js";
import { alarms, figures } from "./figures.js";
import { lessonLink } from "./lesson.js";
import { conversation, grade, runAddress } from "./run.js";
import { capital, counted, date, number, percent, standing } from "./words.js";

const STATES = { open: ["Open", "waiting"], mended: ["Mended", "good"], back: ["Back", "bad"] };
const DAY = 86_400_000;
const MOST_BARS = 30;

export async function mistakesPage() {
  const count = async (query) => (await get("lessons", { ...query, limit: 0 })).total;
  const [found, week, all, harmful, proven, pending, disputed] = await Promise.all([
    get("mistakes").catch((error) => ({ error })), // the slowest, and the rest stands without it
    get("summary"),
    ...[{}, { group: "harmful" }, { status: "proven" }, { group: "pending" }, { disputed: true }].map(count),
  ]);
  if (found.runs === 0 && !all) return firstSteps();
  const pointer = (total, colour, href, words) =>
    total > 0 && link(href, h(`span.badge.${colour}`, {}, number(total)), words);
  return [
    alarms(week),
    h("h1", {}, "The last seven days"),
    figures(week),
    h(
      "p.pointers",
      {},
      pointer(harmful, "bad", "#review", "found harmful"),
      pointer(proven, "good", "#lessons?standing=proven", "proven to help"),
      pointer(pending, "waiting", "#review", "waiting for approval"),
      pointer(disputed, "waiting", "#review", "disputed"),
    ),
    h("section", {}, h("h1", {}, "What it keeps getting wrong"), listing(found)),
  ];
}

export async function runPage({ id }) {
  const back = button("Back", () => history.back());
  const run = await get(`runs/${encodeURIComponent(id)}`);
  return [h("div.spread", {}, h("h1", {}, "A run"), back), conversation(run, lessonLink)];
}

function listing(found) {
  if (found.error) return h("p.problem", { role: "alert" }, found.error.message);
  const why = found.keep_runs ? "They appear as your agent works." : "Have an engineer start the service with --keep-runs 30.";
  if (!found.runs) return h("p.facts", {}, `No run is kept. ${why}`);
  const failed = found.failed ? `, of which ${number(found.failed)} failed` : "";
  const others = found.unexplained ? ` None of these is in ${number(found.unexplained)} of the failed.` : "";
  const scope = `${counted(found.runs, "kept conversation")}${failed}.`;
  if (!found.mistakes.length) return h("p.facts", {}, `Nothing recurs in ${scope}`);
  return [
    h("p.facts", {}, `In ${scope}${others}`),
    h("ul.panel", {}, found.mistakes.map((one) => mistake(one, found))),
  ];
}

function mistake(own, found) {
  const [label, colour] = STATES[own.state];
  const kind = {
    "tool error": `An error of ${own.tools.join(", ")}`,
    call: `A call in ${percent(own.failed, found.failed)} of failed conversations, and ${percent(own.passed, found.passed)} of passed`,
    reflection: "A model's reflection",
  }[own.kind];
  const answer = (lesson) => {
    const [said, shade] = standing(lesson);
    const only = lesson.how_to_share && lesson.group === "used" ? ", for one user" : "";
    return h("li.answer", {}, h(`span.badge.${shade}`, {}, `${lesson.guard ? "Guard" : "Lesson"}: ${said.toLowerCase()}${only}`), lessonLink(lesson));
  };
  const run = ({ id, at, passed, request }) =>
    h("li.answer", {}, grade(passed), h("time", {}, date(at)), h("a.origin", { href: runAddress(id) }, request || "Open it"));
  const body = [
    h("h2", {}, title(own.title)),
    h("p.facts", {}, h(`span.badge.${colour}`, {}, label), `${counted(own.count, "conversation")} · ${counted(own.users, "user")} · ${kind ?? capital(own.kind)}`),
    h("ul", {}, own.lessons.map(answer)),
    h("details", {}, h("summary", {}, "Some of its runs"), h("ul", {}, own.runs.map(run))),
  ];
  const adding = [button("Add a lesson", () => addRule(own)), button("Add a guard", () => addRule(own, true))];
  return h("li.card.mistake", {}, h("div.body", {}, body), h("div.side", {}, trend(own, colour), h("div.actions", {}, adding)));
}

// A template's slots stand out as blanks.
function title(text) {
  return text.split("<*>").map((part, place) => [place > 0 && h("span.slot", { title: "any value" }, "…"), part]);
}

// The share of conversations that had it, a bar for each day or each few, and where its lesson began.
function trend({ days, lesson_began }, colour) {
  const [first, last] = [days[0], days.at(-1)].map(({ day }) => Date.parse(day));
  const end = Math.max(last, lesson_began ? Date.parse(lesson_began.slice(0, 10)) : 0);
  const width = Math.ceil(((end - first) / DAY + 1) / MOST_BARS) * DAY;
  const placeOf = (day) => Math.floor((Date.parse(day.slice(0, 10)) - first) / width);
  const bars = Array.from({ length: Math.floor((end - first) / width) + 1 }, () => ({ runs: 0, count: 0 }));
  for (const { day, runs, count } of days) {
    bars[placeOf(day)].runs += runs;
    bars[placeOf(day)].count += count;
  }
  const top = Math.max(...bars.map(({ runs, count }) => count / (runs || 1)));
  const said = ({ runs, count }, place) => `${date(first + place * width)}: ${count} of ${runs}`;
  const bar = (one, place) => {
    const column = h("i");
    column.style.height = one.runs ? `max(2px, ${(100 * one.count) / one.runs / top}%)` : "0";
    const began = lesson_began && place === placeOf(lesson_began);
    return fill(h(began ? "span.began" : "span", { title: said(one, place) }), column);
  };
  const label = bars.map(said).filter((_, place) => bars[place].runs).join("; ");
  const peak = bars.length > 1 ? `Up to ${percent(top, 1)} of conversations` : `${percent(top, 1)} of conversations`;
  return h(
    "figure",
    {},
    bars.length > 1 && [
      h(`div.bars.${colour}`, { role: "img", ariaLabel: label }, bars.map(bar)),
      h("div.spread.facts", {}, h("span", {}, date(first)), h("span", {}, date(end))),
    ],
    h("figcaption.facts", {}, bars.length > 1 ? `${peak}.` : `${peak} on ${date(first)}.`, lesson_began && h("span.on", {}, ` Its lesson began on ${date(lesson_began)}.`)),
  );
}

function firstSteps() {
  const code = (text) => h("code", {}, text);
  const address = (path) => code(new URL(path, location.href).href);
  const step = (name, ...text) => h("li", {}, h("b", {}, name), h("p.facts", {}, text));
  return h(
    "section.panel.empty",
    {},
    h("h1", {}, "Nothing has been learned yet"),
    h("p", {}, "Mistakes and lessons appear here as your agent works. There are three ways to begin."),
    h(
      "ol.steps",
      {},
      step("Learn from past chats.", "An engineer can run ", code("reflexion learn chats.jsonl")),
      step("Connect an agent.", "Give an engineer ", address("mcp"), " or ", address("openapi.json")),
      step("Write a rule yourself.", "The agent gets it with its next request."),
    ),
    button("Add a rule", () => addRule(), "main"),
  );
}
