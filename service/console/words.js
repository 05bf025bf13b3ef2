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

// Days are counted in UTC.
export function date(when) {
  return new Date(when).toLocaleDateString("en", { month: "short", day: "numeric", timeZone: "UTC" });
}

// A label and its colour.
export function standing({ status, group, kind, left_out, verdict }) {
  if (group === "harmful") return ["Harmful", "bad"];
  if (group === "pending") return ["Waiting", "waiting"];
  if (group === "unused") return [capital(status), "off"];
  if (left_out) return kind === "example" ? ["Withdrawn", "bad"] : ["Left out", "waiting"];
  if (status === "proven") return ["Proven to help", "good"];
  return [verdict.startsWith("On trial") ? "On trial" : "In use", "on"];
}

export const UNEVEN =
  "Runs with it and without it are reported differently. Have an engineer report every run.";

export function money({ cost, priced_tokens, tokens }) {
  const digits = cost < 0.1 ? { maximumSignificantDigits: 2 } : {};
  const amount = cost?.toLocaleString("en", { style: "currency", currency: "USD", ...digits });
  return amount && (priced_tokens < tokens ? `At least ${amount}` : amount);
}

export function comparison(counts, what) {
  const share = (part, all) =>
    all < 20 ? `${part} of ${all}` : `${percent(part, all)} of ${number(all)}`;
  const { shown, withheld, shown_unknown, withheld_unknown } = counts;
  const isAllKnown = !shown_unknown && !withheld_unknown;
  const end = !isAllKnown && counts.shown_failed + counts.withheld_failed ? "failed" : "passed";
  const [had, lacked] = [share(counts[`shown_${end}`], shown), share(counts[`withheld_${end}`], withheld)];
  const were = `${isAllKnown ? "were" : "are known to be"} ${end === "failed" ? "wrong" : "right"}`;
  const unknown = ` Nobody checked ${number(shown_unknown)} with and ${number(withheld_unknown)} without.`;
  return `${had} answers ${were} with ${what}, and ${lacked} without.${isAllKnown ? "" : unknown}`;
}
