// Every lesson, to search and filter. The filters stand in the address, so Back and links work.

import { addRule } from "./adding.js";
import { get } from "./api.js";
import { button, field, fill, h, notify } from "./dom.js";
import { selectable } from "./lesson.js";
import { AUDIENCES, KINDS, number } from "./words.js";

const PAGE = 50;
const STANDINGS = {
  proven: "Proven to help",
  harmful: "Harmful",
  pending: "Waiting",
  disputed: "Disputed",
  used: "In use",
  unused: "Out of use",
};
const NO_GROUPS = { proven: { status: "proven" }, disputed: { disputed: true } };

export async function lessonsPage(query) {
  const filters = { text: "", standing: "", kind: "", audience: "", offset: 0, ...query };
  const results = h("div");
  let latest = 0;

  async function load(changes) {
    Object.assign(filters, changes);
    const own = ++latest;
    const { standing, ...others } = filters;
    const wanted = { ...others, ...(NO_GROUPS[standing] ?? { group: standing }) };
    const { lessons, total } = await get("lessons", { ...wanted, limit: PAGE });
    if (own !== latest) return; // a later search has overtaken it
    const start = Number(filters.offset);
    if (start && !lessons.length) return load({ offset: Math.max(0, total - PAGE) });
    if (results.isConnected) history.replaceState(null, "", `#lessons?${new URLSearchParams(filters)}`);
    const turn = (label, offset) =>
      button(label, async () => {
        await load({ offset });
        document.querySelector("main").focus();
        scrollTo(0, 0);
      });
    const shown = `${number(start + 1)} to ${number(start + lessons.length)} of ${number(total)}`;
    const pages = [
      start > 0 && turn("Newer", Math.max(0, start - PAGE)),
      start + PAGE < total && turn("Older", start + PAGE),
    ];
    fill(
      results,
      total
        ? selectable(lessons, ["approve", "retire", "reject"])
        : h("p.panel.empty", {}, "No lesson matches."),
      total > 0 && h("div.spread.pages", {}, h("p.facts", {}, shown), h("div.actions", {}, pages)),
    );
  }

  let typing;
  const filtering = (name) => ({ target }) => {
    clearTimeout(typing);
    Object.assign(filters, { [name]: target.value, offset: 0 });
    typing = setTimeout(() => load().catch((error) => notify(error.message)), 200);
  };
  const choice = (name, options) =>
    h(
      "select",
      { onchange: filtering(name) },
      Object.entries({ "": "Any", ...options }).map(([value, label]) =>
        h("option", { value, selected: value === filters[name] }, label),
      ),
    );
  const search = h("input", { type: "search", value: filters.text, oninput: filtering("text") });
  await load();
  return [
    h("div.spread", {}, h("h1", {}, "Lessons"), button("Add a rule", () => addRule(), "main")),
    h(
      "div.filters",
      { role: "search" },
      field("Search", search),
      field("Standing", choice("standing", STANDINGS)),
      field("Kind", choice("kind", KINDS)),
      field("Heard by", choice("audience", AUDIENCES)),
    ),
    results,
    h("p.facts.pages", {}, "Approve shares a lesson with everyone. Retire stops using it. Reject also bars learning it again."),
  ];
}
