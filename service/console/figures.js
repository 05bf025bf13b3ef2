// The week's figures, and the alarm when memory does harm.

import { h } from "./dom.js";
import { UNEVEN, comparison, counted, money, number, percent, points } from "./words.js";

export function alarms(week) {
  const alarm = (title, note) => h("div.alarm", { role: "alert" }, h("h2", {}, title), h("p", {}, note));
  const harms = week.finding === "harms" || (week.finding !== "uneven" && week.effect?.high < 0);
  return [
    harms &&
      alarm(
        `Memory is doing harm: ${points(week.effect.gain)} points`,
        `${comparison(week, "memory")} Look through the lessons in use, and retire those that are wrong.`,
      ),
    week.examples_withdrawn &&
      alarm("The solved examples were withdrawn", "The agent did worse with them, so it is shown none. Reject those that are wrong."),
  ].filter(Boolean);
}

export function figures(week) {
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
