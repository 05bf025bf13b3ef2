// Approval, export and erasure.

import { changed, post, send } from "./api.js";
import { button, closeDialog, field, form, h, notify, openDialog } from "./dom.js";
import { counted } from "./words.js";

export function settingsPage(_, session) {
  const part = (title, note, ...content) =>
    h("section.panel.padded", {}, h("h2", {}, title), h("p.facts", {}, note), content);
  const user = h("input", { required: true, autocomplete: "off" });
  return [
    h("h1", {}, "Settings"),
    part("Approval", "Without it, the agent uses what it learns at once.", approval(session)),
    part(
      "Export",
      "A backup holds everything, with the requests that lessons came from.",
      h("div.actions", {}, saving("Download a backup", "jsonl"), saving("Download a list to read", "md")),
    ),
    part(
      "Erase a user",
      "Deletes every lesson and example that came from one person's requests, in all your namespaces.",
      form(() => confirmErasing(user.value.trim()), field("Their user id", user), h("button.plain", {}, "Erase…")),
    ),
    part(
      `Signed in as ${session.name}`,
      "A lesson's history shows this name beside your changes.",
      sessionStorage.token && button("Sign out", signOut),
    ),
  ];
}

function approval(session) {
  const onchange = async () => {
    try {
      await send("PUT", "approval", { body: { approval: box.checked } });
      notify(box.checked ? "New lessons now wait for approval." : "New lessons are now used at once.");
    } catch (error) {
      box.checked = !box.checked;
      notify(error.message);
    }
  };
  const box = h("input", { type: "checkbox", checked: session.approval, onchange });
  return h("label.choice", {}, box, "New lessons wait for approval");
}

function saving(label, format) {
  return button(label, async () => {
    const href = URL.createObjectURL(await (await send("GET", "export", { format })).blob());
    h("a", { href, download: `lessons.${format}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
}

function confirmErasing(user) {
  const erase = async () => {
    const { deleted } = await post("forget", { user });
    closeDialog();
    notify(deleted ? `${counted(deleted, "lesson")} erased.` : `No lesson came from ${user}.`);
    changed();
  };
  const warning = h("p", {}, "All that came from their requests is deleted. This cannot be undone.");
  openDialog(`Erase ${user}?`, warning, button("Erase for good", erase, "danger"));
}

function signOut() {
  sessionStorage.clear();
  location.reload();
}
