// Approval, export and erasure, for every namespace that the reviewer may see.

import { changed, get, post, send } from "./api.js";
import { button, closeDialog, field, form, h, notify, openDialog } from "./dom.js";
import { counted, number } from "./words.js";

export async function settingsPage(_, session) {
  const { namespaces, total } = await get("namespaces");
  const part = (title, note, ...content) =>
    h("section.panel.padded", {}, h("h2", {}, title), h("p.facts", {}, note), content);
  const user = h("input", { required: true, autocomplete: "off" });
  const others = total - namespaces.length;
  return [
    h("h1", {}, "Settings"),
    part(
      "Approval and backups",
      "Each namespace has its own. Without approval, the agent uses what it learns at once. A backup holds the requests that lessons came from, and no kept runs.",
      h("ul", {}, namespaces.map(settings)),
      others > 0 && h("p.facts", {}, `For the other ${number(others)}, choose one at the top of the page.`),
    ),
    part(
      "Erase a user",
      "Deletes every lesson, example and kept run that came from one person, in all your namespaces. You see the list first.",
      form(() => confirmErasing(user.value.trim()), field("Their user id", user), h("button.plain", {}, "Erase…")),
    ),
    part(
      `Signed in as ${session.name}`,
      "A lesson's history shows this name beside your changes.",
      sessionStorage.token && button("Sign out", signOut),
    ),
  ];
}

function settings({ name, lessons, approval }) {
  const onchange = async () => {
    try {
      await send("PUT", "approval", { namespace: name, body: { approval: box.checked } });
      notify(`New lessons in ${name} ${box.checked ? "now wait for approval" : "are now used at once"}.`);
    } catch (error) {
      box.checked = !box.checked;
      notify(error.message);
    }
  };
  const box = h("input", { type: "checkbox", checked: approval, onchange });
  const saving = (label, format) =>
    button(label, async () => {
      const href = URL.createObjectURL(await (await send("GET", "export", { namespace: name, format })).blob());
      h("a", { href, download: `lessons-${name}.${format}` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    });
  const body = [
    h("p", {}, h("b", {}, name), h("span.count", {}, counted(lessons, "lesson"))),
    h("label.choice", {}, box, "New lessons wait for approval"),
  ];
  const files = [saving("Download a backup", "jsonl"), saving("Download a list to read", "md")];
  return h("li.card.flush", {}, h("div.body", {}, body), h("div.actions", {}, files));
}

async function confirmErasing(user) {
  const { namespaces } = await post("forget/preview", { user });
  const erase = async () => {
    const { deleted } = await post("forget", { user });
    closeDialog();
    notify(`${user} is erased, with ${counted(deleted, "lesson")}.`);
    changed();
  };
  const held = ({ name, lessons, runs }) => [
    h("h3", {}, `In ${name}: ${counted(lessons.length, "lesson")} and ${counted(runs, "kept run")}`),
    h("ul.flags", {}, lessons.map((text) => h("li", {}, text))),
  ];
  const warning = namespaces.length
    ? "All of this is deleted. That cannot be undone."
    : "No lesson or kept run came from them. Check the id. Erasing still keeps a backup from bringing any back.";
  openDialog(`Erase ${user}?`, h("p", {}, warning), namespaces.map(held), button("Erase for good", erase, "danger"));
}

function signOut() {
  sessionStorage.clear();
  location.reload();
}
