// Building the page. Text only ever becomes a text node, so a lesson cannot become markup.

const notice = document.querySelector("#notice");
const dialog = document.querySelector("dialog");
// This comes late, and moving a notice that is already outside would take its focus away.
dialog.addEventListener("close", () => dialog.contains(notice) && document.body.append(notice));

export function h(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  Object.assign(element, properties);
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

// The second click of a double click would land on whatever has taken the button's place.
export function button(label, action, kind = "plain") {
  const act = once(action);
  const onclick = (event) => event.detail < 2 && act(event.currentTarget);
  return h(`button.${kind}`, { type: "button", onclick }, label);
}

export function form(action, ...children) {
  const problem = h("p.problem", { role: "alert" });
  const submit = once(action, (message) => fill(problem, message));
  const onsubmit = (event) => {
    event.preventDefault();
    fill(problem);
    submit(event.submitter);
  };
  return h("form", { onsubmit }, children, problem);
}

export function field(label, control, hint) {
  return h("label.field", {}, h("span", {}, label), control, hint && h("small", {}, hint));
}

export const link = (href, ...children) => h("a", { href }, children);

export function section(title, total, explanation, ...content) {
  const heading = h("h2", {}, title, h("span.count", {}, total.toLocaleString("en")));
  return total > 0 && h("section", {}, heading, h("p.facts", {}, explanation), content);
}

export function openDialog(title, ...children) {
  document.body.append(notice);
  const close = button("Close", closeDialog, "quiet");
  fill(dialog, h("div.spread", {}, h("h2", { id: "dialog-title" }, title), close), children);
  if (!dialog.open) dialog.showModal();
  (dialog.querySelector("textarea") ?? close).focus();
}

export function closeDialog() {
  dialog.close();
}

export function notify(message, action) {
  const dismiss = button("Dismiss", () => fill(notice), "quiet");
  // An open dialog makes the rest of the page inert.
  (dialog.open ? dialog : document.body).append(notice);
  fill(notice, h("span", {}, message), action, dismiss);
  if (action) notice.focus(); // so that it is one Tab away
}

// A second click while the first is under way does nothing, and a failure is shown.
function once(action, report = notify) {
  let busy = false;
  return async (control) => {
    if (busy) return;
    busy = true;
    if (control) control.ariaDisabled = "true";
    try {
      await action(control);
    } catch (error) {
      report(error.message);
    } finally {
      busy = false;
      if (control) control.ariaDisabled = null;
    }
  };
}
