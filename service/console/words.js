// The product's terms in plain words.

export const KINDS = { rule: "Rule", reflection: "Note", example: "Solved example" };
export const AUDIENCES = { everyone: "Everyone", "its user": "Only its own user" };
export const REACH = {
  "every task": "For every request",
  "similar tasks": "For similar requests",
  "same task": "For its own request only",
};

export const number = (amount) => amount.toLocaleString("en");
export const counted = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const percent = (part, whole) => `${Math.round((100 * part) / whole)}%`;
export const points = (gain) => `${gain < 0 ? "−" : "+"}${Math.abs(Math.round(100 * gain))}`;

export function moment(iso) {
  return new Date(iso).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" });
}

// A label and its colour.
export function standing({ status, group, verdict }) {
  if (group === "harmful") return ["Harmful", "bad"];
  if (group === "pending") return ["Waiting", "waiting"];
  if (group === "unused") return [capital(status), "off"];
  if (verdict.startsWith("Proven")) return ["Proven to help", "good"];
  return [verdict.startsWith("On trial") ? "On trial" : "In use", "on"];
}

export function comparison({ shown, shown_passed, withheld, withheld_passed }, what) {
  const share = (passed, all) =>
    all < 20 ? `${passed} of ${all}` : `${percent(passed, all)} of ${number(all)}`;
  const without = `${share(withheld_passed, withheld)} without`;
  return `${share(shown_passed, shown)} answers were right with ${what}, and ${without}.`;
}
