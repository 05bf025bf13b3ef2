// Calls to the service. Addresses are relative, so that it can stand under any path.

const SIGN_AFTER = 600;
const PATIENCE = { usual: 15_000, long: 120_000 };
const SLOW = ["export", "forget", "backtest", "mistakes"];
const busy = document.querySelector("#busy");
let waiting = 0;

export async function send(method, path, { body, ...query } = {}) {
  const { token, namespace } = sessionStorage;
  const given = Object.entries({ namespace, ...query }).filter(([, value]) => value || value === 0);
  const headers = { "Content-Type": "application/json" };
  if (token) headers.Authorization = `Bearer ${token}`;
  const address = `v1/${path}?${new URLSearchParams(given)}`;
  const reply = await watched(PATIENCE[SLOW.includes(path) ? "long" : "usual"], method, (signal) =>
    fetch(address, { method, headers, signal, body: JSON.stringify(body) }),
  );
  if (reply.ok) return reply;
  const { detail } = await reply.json().catch(() => ({ detail: "The service has failed." }));
  throw Object.assign(new Error(detail), { status: reply.status });
}

// Shows that a request is slow, and gives it up in the end.
async function watched(patience, method, request) {
  const stop = new AbortController();
  const timers = [
    setTimeout(() => (busy.textContent = "Waiting for the service…"), SIGN_AFTER),
    setTimeout(() => stop.abort(), patience),
  ];
  waiting++;
  try {
    return await request(stop.signal);
  } catch {
    if (!stop.signal.aborted) throw new Error("The service cannot be reached. Is it still running?");
    const doubt = method === "GET" ? "" : " A change may still take effect, so reload to see.";
    throw new Error(`The service has not answered in ${patience / 1000} seconds.${doubt}`);
  } finally {
    timers.forEach(clearTimeout);
    if (!--waiting) busy.textContent = "";
  }
}

export const get = async (path, query) => (await send("GET", path, query)).json();
export const post = async (path, body) => (await send("POST", path, { body })).json();

// Tells the page that is open to load again.
export const changed = () => dispatchEvent(new Event("lessonschange"));
