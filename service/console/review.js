// What harms and what helps, and then what needs a person.

import { get } from "./api.js";
import { settle } from "./decisions.js";
import { button, fill, h, link, section } from "./dom.js";
import { alarms } from "./figures.js";
import { card, selectable } from "./lesson.js";

const SHOWN = 10;

export async function reviewPage() {
  const conflicts = get("conflicts", { limit: SHOWN }); // the slowest, so the rest does not wait
  const queries = [{ group: "harmful" }, { status: "proven" }, { group: "pending" }, { disputed: true }];
  const [week, harmful, proven, pending, disputed] = await Promise.all([
    get("summary"),
    ...queries.map((query) => get("lessons", { ...query, limit: SHOWN })),
  ]);
  const quiet = !(alarms(week).length || pending.total || harmful.total || disputed.total);
  const rivals = h("div", {}, h("p.facts.pages", {}, "Looking for lessons that conflict…"));
  conflicts.then(
    ({ pairs, total }) => fill(rivals, total ? conflicting(pairs, total) : quiet && allClear()),
    (error) => fill(rivals, h("p.problem", {}, error.message)),
  );
  const cards = (lessons) => h("ul.panel", {}, lessons.map((lesson) => card(lesson)));
  const part = (title, { total, lessons }, standing, note, list = cards) => {
    const more = total > SHOWN && h("p.pages", {}, link(`#lessons?standing=${standing}`, "See them all"));
    return section(title, total, note, list(lessons), more);
  };
  const waiting = "The agent has learned these, and uses none until you approve it.";
  return [
    alarms(week),
    h("h1", {}, "Review"),
    part("Found harmful", harmful, "harmful", "The agent did worse with these, so it has stopped using them."),
    part("Proven to help", proven, "proven", "The agent did better with these than in runs that went without."),
    part("Waiting for approval", pending, "pending", waiting, (own) => selectable(own, ["approve", "reject"])),
    part("Disputed", disputed, "disputed", "An agent says that these are wrong. They stay in use until you decide."),
    rivals,
  ];
}

function conflicting(pairs, total) {
  const list = h("div", {}, pairs.map(both));
  const more = button("Show more", async () => {
    const offset = list.querySelectorAll(".pair:not(.settled)").length;
    const next = await get("conflicts", { limit: SHOWN, offset });
    list.append(...next.pairs.map(both));
    more.hidden = offset + SHOWN >= next.total;
  });
  return section("May conflict", total, "These may say opposite things.", list, total > SHOWN && more);
}

function both(pair) {
  const keep = (label, kept) => button(label, (own) => settle(pair, kept, own));
  const side = (lesson, place) => {
    const shares = lesson.group === "pending" && lesson.how_to_share ? ". Keeping only this shares it" : "";
    return card(lesson, { buttons: [keep("Keep only this", [lesson])], note: ["Older", "Newer"][place] + shares });
  };
  return h("ul.panel.pair", {}, pair.map(side), h("li.both", {}, keep("Both are right", pair)));
}

function allClear() {
  const note = h("p.facts", {}, "No lesson waits, conflicts or has done harm.");
  return h("section.panel.empty", {}, h("h2", {}, "Nothing needs you"), note);
}
