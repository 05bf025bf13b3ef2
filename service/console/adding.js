// Add a rule, for any request or for a mistake. A guard shows its backtest before it is saved.

import { post, send } from "./api.js";
import { done, measuring } from "./decisions.js";
import { field, fill, form, h, openDialog } from "./dom.js";
import { grade } from "./run.js";
import { counted, number, points } from "./words.js";

const GUARD_HINT = "In CEL, such as: args.euros <= 100. It sees args, results and now. A call runs only if it holds.";

export function addRule(mistake, guarded = false) {
  const text = h("textarea", { required: true, maxLength: 4000, rows: 3 });
  const task = h("input");
  const tool = h("input", { value: mistake?.tools[0] ?? "", required: guarded, spellcheck: false });
  const guard = h("textarea.code", { required: guarded, rows: 2, spellcheck: false });
  const trial = h("input", { type: "checkbox" });
  const result = h("div", { ariaLive: "polite" });
  const submit = h("button.main");
  let tested = null;

  const typed = (control) => control.value.trim() || null;
  const check = () => ({ tool: typed(tool), guard: typed(guard), mistake: mistake?.id });
  const isUntested = () => guarded && tested !== JSON.stringify(check());
  const label = () => {
    if (isUntested()) fill(result);
    fill(submit, isUntested() ? "Backtest" : guarded ? "Add guard" : "Add rule");
  };
  const save = async () => {
    if (isUntested()) {
      const body = check();
      fill(result, backtest(await post("backtest", body), body.tool));
      tested = JSON.stringify(body);
      return label();
    }
    const rule = { ...check(), text: text.value, task: typed(task), trial: trial.checked };
    const { id } = await post("lessons", rule);
    done(guarded ? "Guard added." : "Rule added.", () => send("DELETE", `lessons/${id}`));
  };
  submit.onclick = (event) => event.detail < 2; // a double click on Backtest must not save
  tool.oninput = guard.oninput = label;
  label();
  const fields = [
    field("What should the agent do?", text, mistake ? "" : "Such as: Give prices in euros."),
    guarded || mistake?.tools.length
      ? field("For the tool", tool)
      : field("Only for requests like this one", task, "Leave it empty for every request."),
    guarded && field("The guard", guard, GUARD_HINT),
  ];
  const about = mistake && h("p.facts", {}, "For the mistake: ", mistake.title);
  // The button stands above the result, so that nothing moves under the pointer.
  openDialog(guarded ? "Add a guard" : "Add a rule", about, form(save, fields, measuring(trial), submit), result);
}

function backtest(found, tool) {
  const row = (label, kind) =>
    found[`${kind}_runs`] > 0 &&
    h("div.spread", {}, h("span", {}, label), h("b", {}, `${number(found[`${kind}_flagged`])} of ${number(found[`${kind}_runs`])}`));
  const { lead, unevaluated, flagged } = found;
  const flag = ({ passed, call, error }) =>
    h("li", {}, grade(passed), h("code.origin", {}, error ? `${error}: ${call}` : call));
  if (!found.calling_runs) return h("p.problem", {}, `No kept run called ${tool}, so nothing was tested.`);
  return [
    h("h3", {}, "It would have refused a call in"),
    row("Conversations with this mistake", "mistake"),
    row("Failed conversations", "failed"),
    row("Passed conversations", "passed"),
    row("Ungraded conversations", "ungraded"),
    lead && h("p.facts", {}, `Failed ones lead by ${points(lead.gain)} points, and likely by ${points(lead.low)} to ${points(lead.high)}.`),
    unevaluated > 0 && h("p.problem", {}, `In ${counted(unevaluated, "conversation")} it could not be evaluated, which refuses the call.`),
    flagged.length > 0 && h("details", {}, h("summary", {}, "The calls"), h("ul.flags", {}, flagged.map(flag))),
  ];
}
