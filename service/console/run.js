// One kept run, as a conversation, with what was recalled, checked and graded.

import { h } from "./dom.js";
import { capital, moment } from "./words.js";

const GRADES = { true: ["Passed", "good"], false: ["Failed", "bad"], null: ["Not graded", "off"] };
const COLOURS = { passed: "good", failed: "bad", "sent back": "waiting", unanswered: "off" };
const SPEAKERS = { user: "User", agent: "Agent", feedback: "Feedback", correction: "The right answer" };

export const runAddress = (id) => `#run?${new URLSearchParams({ id })}`;

export function grade(passed) {
  const [label, colour] = GRADES[passed];
  return h(`span.badge.${colour}`, {}, label);
}

export function conversation(run, lessonLink) {
  const lessons = (title, ids) => {
    const known = ids.filter((id) => id in run.lessons);
    const items = known.map((id) => h("li", {}, lessonLink(run.lessons[id])));
    const opens = { open: known.length < 4 };
    return known.length > 0 && h("li.memory", {}, h("details", opens, h("summary", {}, `${title} (${known.length})`), h("ul", {}, items)));
  };
  const turn = ({ steps, recalled, withheld, taught }) => {
    const asked = steps.findLastIndex(({ kind }) => kind === "user") + 1;
    const shown = steps.map((one, place) => [
      one.attempt && one.attempt !== steps[place - 1]?.attempt && h("li.attempt", {}, `Attempt ${one.attempt}`),
      step(one),
      lessons("Sent back by", one.guards),
    ]);
    const advice = [lessons("Recalled", recalled), lessons("Left out, to measure it", withheld)];
    return [shown.slice(0, asked), advice, shown.slice(asked), lessons("It taught", taught)];
  };
  const facts = [moment(run.turns[0].at), run.user && `user ${run.user}`, `kept until ${moment(run.expires)}`];
  return [
    h("p.facts", {}, grade(run.passed), facts.filter(Boolean).join(" · ")),
    h("ol.chat", {}, run.turns.map(turn)),
  ];
}

function step({ kind, text, name, status, ...own }) {
  const badge = status && h(`span.badge.${COLOURS[status]}`, {}, capital(status));
  const folded = (summary, open) => h("details", { open }, h("summary", {}, summary), text && h("pre", {}, text));
  if (kind === "system") return h("li.aside", {}, folded("Instructions"));
  if (kind === "check") return h("li.aside", {}, h("p", {}, badge, `Check: ${name}`), text && h("p.facts", {}, text));
  if (kind === "call") {
    const call = h("code", {}, own.arguments ? `${name}(${JSON.stringify(own.arguments)})` : name);
    return h("li.aside", {}, folded([status !== "passed" && badge, call], status === "failed"));
  }
  return h(`li.said.${kind}`, {}, h("p.facts", {}, SPEAKERS[kind]), h("p", {}, text || capital(status ?? "empty")));
}
