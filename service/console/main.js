// Shows the page that the address names.

import { get } from "./api.js";
import { button, field, fill, form, h } from "./dom.js";
import { lessonsPage } from "./lessons.js";
import { mistakesPage, runPage } from "./mistakes.js";
import { reviewPage } from "./review.js";
import { settingsPage } from "./settings.js";
import { tryPage } from "./try.js";

const PAGES = {
  mistakes: mistakesPage,
  run: runPage,
  review: reviewPage,
  lessons: lessonsPage,
  try: tryPage,
  settings: settingsPage,
};
const [main, nav, namespaces] = ["main", "nav", "#namespace select"].map((x) => document.querySelector(x));
const controls = () => [...main.querySelectorAll("a, button, input, select, textarea")];
const WHERE_FROM = "Or open the link that “reflexion serve” printed. Whoever runs it can give you either.";
let latest = 0;

// Signs in by the link that `reflexion serve` prints, and takes the token out of the address.
function takeToken() {
  if (!location.hash.startsWith("#token=")) return;
  sessionStorage.token = location.hash.slice("#token=".length);
  history.replaceState(null, "", location.pathname + location.search);
}

async function show({ type } = {}) {
  takeToken();
  const [asked, query] = location.hash.slice(1).split("?");
  const name = Object.hasOwn(PAGES, asked) ? asked : "mistakes";
  const own = ++latest;
  main.ariaBusy = "true";
  const content = await load(name, Object.fromEntries(new URLSearchParams(query)));
  if (own !== latest) return;
  const place = controls().indexOf(document.activeElement);
  fill(main, content).ariaBusy = "false";
  for (const link of nav.children) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  // Keep a keyboard's place. The control that now stands there may act on another lesson.
  const near = controls()[place]?.closest(".card")?.querySelector(".text");
  const offersUndo = type === "lessonschange" && document.activeElement.closest("#notice");
  if (type && !offersUndo) (type === "lessonschange" && near ? near : main).focus({ preventScroll: true });
  if (type === "hashchange") scrollTo(0, 0);
}

async function load(name, query) {
  try {
    const session = await get("session");
    if (session.start && !sessionStorage.namespace) sessionStorage.namespace = session.start;
    const chosen = sessionStorage.namespace ?? session.namespace;
    const option = (value) => h("option", { value, selected: value === chosen }, value);
    fill(namespaces, session.namespaces.map(option)).parentElement.hidden = false;
    nav.hidden = false;
    return await PAGES[name](query, session);
  } catch (error) {
    if (error.status === 401 || error.status === 403) return signIn(sessionStorage.token && error);
    const problem = h("p.problem", { role: "alert" }, error.message);
    return h("section.panel.empty", {}, problem, button("Try again", show));
  }
}

function signIn(error) {
  sessionStorage.clear();
  nav.hidden = namespaces.parentElement.hidden = true;
  const token = h("input", { type: "password", required: true, pattern: " *[!-~]+ *" });
  const enter = () => {
    sessionStorage.token = token.value.trim();
    return show({ type: "signin" });
  };
  const problem = error && (error.status === 401 ? "That token is not known." : error.message);
  return h(
    "section.panel.padded.narrow",
    {},
    h("h1", {}, "Sign in"),
    problem && h("p.problem", { role: "alert" }, problem),
    form(
      enter,
      field("Your reviewer's token", token, WHERE_FROM),
      h("button.main", {}, "Sign in"),
    ),
  );
}

namespaces.addEventListener("change", () => {
  sessionStorage.namespace = namespaces.value;
  fill(document.querySelector("#notice")); // its Undo was for the other one
  if (location.hash.startsWith("#run")) location.hash = "mistakes";
  else show();
});
addEventListener("hashchange", show);
addEventListener("lessonschange", show);
show();
