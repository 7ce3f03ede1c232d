// Talking to the dashboard's server. Addresses are relative, so that it can sit under a path of a proxy.

export function address(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== ""));
  return given.size ? `${path}?${given}` : path;
}

// The server answered, and said no.
export class Refusal extends Error {}

async function ask(url, options) {
  const response = await fetch(url, options);
  if (response.status === 401) location.assign("login");
  if (!response.ok) throw new Refusal(await response.text());
  return response.json();
}

export const get = (path, query, seconds = 15) =>
  ask(address(`api/${path}`, query), { signal: AbortSignal.timeout(seconds * 1000) });

export const post = (path, body) =>
  ask(`api/${path}`, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

// Runs `step` again and again, `pause` milliseconds apart, until `signal` aborts.
export async function repeat(step, pause, signal) {
  while (!signal?.aborted) {
    await step();
    await new Promise((resume) => setTimeout(resume, pause));
  }
}
