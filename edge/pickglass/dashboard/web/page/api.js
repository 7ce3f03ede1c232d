// Talking to the dashboard's server. Addresses are relative, so that it can sit under a path of a proxy.

export function address(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== ""));
  return given.size ? `${path}?${given}` : path;
}

// The server answered, and said no. `status` is the HTTP status.
export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

// The server did not answer, so a change may or may not have been made.
export class NoAnswer extends Error {}

// What a proxy sends when the dashboard behind it is away.
const GATEWAY_STATUSES = [502, 503, 504];

async function ask(url, seconds, options = {}) {
  const remedy = options.method ? "This may not have been saved: check that it is running, then try again." : "Check that it is running.";
  let response, text;
  try {
    response = await fetch(url, { ...options, signal: AbortSignal.timeout(seconds * 1000) });
    text = await response.text();
  } catch (error) {
    const cause = error.name === "TypeError" ? "cannot be reached" : `did not answer within ${seconds} s`;
    throw new NoAnswer(`The dashboard's server ${cause}. ${remedy}`);
  }
  if (response.ok) return JSON.parse(text);
  if (response.status === 401) location.assign(`login${location.hash}`);
  const isOwn = response.headers.get("Content-Type")?.startsWith("text/plain");
  if (!isOwn && GATEWAY_STATUSES.includes(response.status)) throw new NoAnswer(`The dashboard's server cannot be reached. ${remedy}`);
  if (response.status === 500) throw new Refusal("The dashboard's server met an error. Its log says which.", 500);
  throw new Refusal(isOwn ? text : `The request was refused with status ${response.status}.`, response.status);
}

export const get = (path, query, seconds = 15) => ask(address(`api/${path}`, query), seconds);

export const post = (path, body, seconds = 20) =>
  ask(`api/${path}`, seconds, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

// Posts the bytes of a file.
export const upload = (path, query, file, seconds = 120) =>
  ask(address(`api/${path}`, query), seconds, { method: "POST", headers: { "Content-Type": "application/octet-stream" }, body: file });

// Names a request, so that the server knows it if it comes again. A page without TLS has no crypto.randomUUID.
export const newToken = () => Array.from(crypto.getRandomValues(new Uint8Array(12)), (byte) => byte.toString(16).padStart(2, "0")).join("");

// Runs one piece of work at a time, so that a repeated click does nothing. `problem` is why the last one failed.
export function worker(redraw) {
  const state = {
    busy: false,
    problem: null,
    async run(work) {
      if (state.busy) return;
      state.busy = true;
      redraw();
      try {
        await work();
        state.problem = null;
      } catch (error) {
        state.problem = error.message;
      }
      state.busy = false;
      redraw();
    },
  };
  return state;
}

// Runs `step` again and again, `pause` milliseconds apart, until `signal` aborts. An error does not end it.
export async function repeat(step, pause, signal) {
  while (!signal?.aborted) {
    try {
      await step();
    } catch (error) {
      if (!(error instanceof NoAnswer)) reportError(error); // A lost server has its own notice.
    }
    await new Promise((resume) => setTimeout(resume, pause));
  }
}
