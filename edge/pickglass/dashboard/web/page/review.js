// One result at a time; one key says what it really is, saves it and shows the next.
import { html, nothing, svg } from "./vendor/lit-html.js";
import { address, get, post, repeat } from "./api.js";
import { alarm, answer, badge, count, figure, moment, number } from "./parts.js";

const outline = ({ x, y, width, height }) => svg`<rect x=${x} y=${y} width=${width} height=${height}/>`;

const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

// The command that teaches from the reviewed folder, and keeps the rule of the model that it will replace.
// That is the live model, unless the station has gone over to another article since this result.
async function retraining({ task, folder }, result) {
  const station = await get("station", { station: result.station, last: 1 }).catch(() => null);
  const liveSubject = [station?.task, station?.facts.article].filter(Boolean).join(" ");
  const isLive = station?.model === result.model || decodeEscapes(folder).endsWith(`/${liveSubject}`);
  const hash = (isLive && station?.model) || result.model;
  const name = (isLive ? station?.facts.name : station?.changes.find(({ model }) => model === hash)?.name) || `${hash}.npz`;
  const words = ["pickglass", "train", task, folder, "--like", name.replace(/^-/, "./-"), "-o", name === "next.npz" ? "next-2.npz" : "next.npz"];
  return { command: words.map(quoted).join(" "), name, hash };
}

const decodeEscapes = (path) => path.replace(/%([0-7][0-9A-F])/g, (_, code) => String.fromCharCode(parseInt(code, 16)));

export function review(query, redraw, signal) {
  const station = query.get("station");
  const passes = query.get("passes");
  const seen = []; // the cases shown so far, so that a slip can be mended
  let at = 0, busy = false, looked = false, shown, size, saved, problem;

  async function attempt(work) {
    if (busy) return;
    busy = true;
    try {
      await work();
    } catch (error) {
      problem = error.message;
    }
    [busy, looked] = [false, true];
    redraw();
  }

  async function fetchNext() {
    if (seen[at]) return;
    const skipped = seen.filter((each) => !each.reviewed).slice(-100).map((each) => each.result.id);
    const next = await post("next", { station, passes: passes != null, skipped });
    if (!next) return;
    seen.push(next);
    problem = null;
  }

  const move = (step) => attempt(async () => {
    [at, problem] = [Math.max(0, Math.min(seen.length, at + step)), null];
    await fetchNext();
  });

  // A key counts only for a picture that is on the screen.
  const decide = (label) => shown === seen[at]?.result.id && attempt(async () => {
    const current = seen[at];
    const reviewed = await post("reviews", { id: current.result.id, label });
    saved = { ...reviewed, seq: current.result.seq, ...(reviewed.folder && (await retraining(reviewed, current.result))) };
    [current.reviewed, problem] = [saved, null];
    at += 1;
    await fetchNext();
  });

  document.activeElement?.blur(); // Otherwise Enter would follow the link that led here once more.
  addEventListener("keydown", (event) => {
    if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
    if (event.key === "Enter" && event.target.matches("main button:focus-visible, a:focus-visible")) return;
    const choice = seen[at]?.choices.find((each) => each.key === event.key.toLowerCase());
    if (event.key === "ArrowLeft") move(-1);
    else if (event.key === "ArrowRight") move(1);
    else if (event.key === "Enter" && seen[at]) decide(seen[at].suggested);
    else if (choice) decide(choice.label);
    else return;
    event.preventDefault();
  }, { signal });

  if (query.has("id")) attempt(async () => seen.push(await get("case", { id: query.get("id") })));
  repeat(() => seen[at] || attempt(fetchNext), 1500, signal);

  function named(event) {
    event.preventDefault();
    decide(event.target.label.value);
    event.target.reset();
    event.target.label.blur();
  }

  function pictured(event) {
    shown = event.type === "load" ? new URL(event.target.currentSrc).searchParams.get("id") : null;
    size = `0 0 ${event.target.naturalWidth} ${event.target.naturalHeight}`;
    event.target.parentNode.classList.toggle("absent", !shown);
    redraw();
  }

  const press = (action) => (event) => {
    if (event.detail) event.currentTarget.blur(); // After a click, Enter still confirms.
    action();
  };

  function sheet({ result, choices, suggested, reviewed, open }) {
    const ready = shown === result.id && !busy;
    return html`<div class="case" data-id=${result.id} aria-busy=${!ready}>
      <div class="card picture" data-absent="The station does not hold this picture, or does not answer">
        <img src=${address("api/picture", { id: result.id, original: 1 })} alt="The picture to review" @load=${pictured} @error=${pictured}>
        ${ready ? html`<svg class="regions" viewBox=${size}>${result.regions.map(outline)}</svg>` : nothing}
      </div>
      <section class="card panel">
        <p class="said">${badge(result.verdict)}<strong>${answer(result)}</strong></p>
        ${result.reason ? html`<p class="reason">${result.reason}</p>` : nothing}
        <dl class="facts">
          ${figure("Station", result.station)}${figure("No.", count(result.seq))}${figure("Time", moment(result.time))}
          ${result.score == null ? nothing : figure("Score", number(result.score))}
          ${result.band ? figure("Band", result.band.map(number).join(" – ")) : nothing}
          ${reviewed ? figure("Reviewed as", reviewed.label ?? "invalid") : nothing}
        </dl>
        <button class="primary" ?disabled=${!ready} @click=${press(() => decide(suggested))}>
          <kbd>Enter</kbd> Confirm ${answer(result) || "that it cannot be judged"}
        </button>
        <h2>Or correct it to</h2>
        <div class="choices ${open ? "" : "grades"}">${choices.map(({ key, label }) => html`
          <button ?disabled=${!ready} @click=${press(() => decide(label))}>${key && key !== label ? html`<kbd>${key}</kbd>` : nothing}${label}</button>`)}
        </div>
        ${open ? html`<form @submit=${named}><input name="label" placeholder="Another name" aria-label="Another name" maxlength="100" required></form>` : nothing}
        <div class="steps">${back()}<button @click=${press(() => move(1))}>Skip <kbd>→</kbd></button></div>
      </section>
    </div>`;
  }

  const back = () => html`<button ?disabled=${!at} @click=${press(() => move(-1))}><kbd>←</kbd> Back</button>`;
  const done = () => html`<div class="empty"><h2>Nothing to review</h2><p>New pictures appear here as they come.</p>${back()}</div>`;
  const receipt = () => saved.folder
    ? html`Saved no. ${count(saved.seq)} as <b>${saved.label}</b>. To teach from it and keep the pass rule, run
        <code .style=${"white-space: pre-wrap"}>${saved.command}</code> in the folder that holds ${saved.name}.
        The station has a copy of that model in its state folder, under models/, with a name that starts with ${saved.hash.slice(0, 12)}.`
    : html`Confirmed no. ${count(saved.seq)} as invalid. It is not saved for teaching.`;

  return ({ stations }) => html`
    <div class="title">
      <h1>Review</h1>
      <div class="actions">
        <select aria-label="Station" @change=${(event) => (location.hash = address("#review", { station: event.target.value, passes }))}>
          <option value="">All stations</option>
          ${stations.map(({ name }) => html`<option value=${name} .selected=${name === station}>${name}</option>`)}
        </select>
        <nav class="choice" aria-label="Results to review">
          <a href=${address("#review", { station })} aria-current=${passes == null}>Not passed</a>
          <a href=${address("#review", { station, passes: 1 })} aria-current=${passes != null}>Passed</a>
        </nav>
      </div>
    </div>
    ${problem ? alarm(problem) : nothing}
    ${saved?.warning ? alarm(saved.warning) : nothing}
    ${seen[at] ? sheet(seen[at]) : looked ? done() : nothing}
    <p class="dim receipt" role="status">${saved ? receipt() : nothing}</p>`;
}
