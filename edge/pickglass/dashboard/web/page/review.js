// One result at a time; one key says what it really is, saves it and shows the next.
import { html, nothing } from "./vendor/lit-html.js";
import { address, get, post, Refusal, repeat } from "./api.js";
import { alarm, badge, figure, single, stationChoice } from "./elements.js";
import { person, personField } from "./person.js";
import { retraining } from "./review-command.js";
import { picturesOf } from "./review-pictures.js";
import { answer, count, GRADES, moment, number, when } from "./wording.js";

// Milliseconds for which a picture must have been shown before it takes a label: a double press comes sooner.
const DWELL = 400;
const PAUSE = 1500;
const MOST_SKIPPED = 2000;
const CONTEXT = { article: "Article", lot: "Lot", roll: "Roll", specimen: "Specimen", rubs: "Rubs" };

const named = (label) => label ?? "unusable";

export function review(query, redraw, signal) {
  const station = query.get("station");
  const passes = query.get("passes");
  const scope = { station, passes: passes != null };
  const seen = []; // the cases shown so far, so that a slip can be mended
  let at = 0, busy = false, saving = false, typed = "";
  let backlog, saved, problem, pictures, leaving, looking;
  let outlined = query.has("id") || null; // null: until the reviewer chooses, only a result's boxes are drawn

  async function attempt(work) {
    if (busy) return;
    busy = true;
    redraw();
    try {
      await looking;
      await work();
    } catch (error) {
      problem = error.message;
    }
    [busy, saving] = [false, false];
    redraw();
  }

  // Shows the case at that place, as it stands now, or the next in the queue.
  async function show(place) {
    const item = place < seen.length
      ? await get("case", { id: seen[place].result.id })
      : await post("next", { ...scope, skipped: skipped().slice(-MOST_SKIPPED).map((each) => each.result.id) }, 40).catch(leave);
    if (item) present(item, Math.min(place, seen.length));
    else leave();
    [backlog, problem] = [await get("waiting", scope), null];
  }

  // There is no next case for now, so it is asked for again and again.
  function leave(error) {
    leaving?.abort();
    at = seen.length;
    if (error) throw error;
  }

  function present(item, place) {
    leaving?.abort();
    leaving = new AbortController();
    [at, seen[place], typed] = [place, item, ""];
    pictures = picturesOf(item.result, redraw, AbortSignal.any([signal, leaving.signal]));
  }

  const skipped = () => seen.filter((each) => !each.reviewed);
  const move = (step, place = Math.max(0, at + step)) => attempt(() => show(place));
  const isReady = () => seen[at] && !busy && pictures.shownFor() >= DWELL;

  // If someone else was quicker, their review is shown, and only a further choice replaces it.
  async function send(path, item, fields) {
    saving = true;
    redraw();
    try {
      const receipt = await post(path, { id: item.result.id, by: person(), replaces: item.reviewed?.time, ...fields }, 40);
      item.reviewed = receipt.reviewed;
      return (saved = { ...receipt, item });
    } catch (error) {
      const now = error instanceof Refusal && (await get("case", { id: item.result.id }).catch(() => null));
      if (now && now.reviewed?.time !== item.reviewed?.time) {
        present(now, seen.findLastIndex((each) => each.result.id === item.result.id));
        saved = null;
      }
      throw error;
    }
  }

  const decide = (label) => isReady() && attempt(async () => {
    const receipt = await send("reviews", seen[at], { label });
    await show(at + 1);
    const { folder, item: { result } } = receipt;
    if (folder && result.model) retraining(folder, result).then((teaching) => (receipt.teaching = teaching));
  });

  const withdraw = (item) => attempt(async () => {
    await send("withdraw", item);
    await show(seen.findLastIndex((each) => each.result.id === item.result.id));
  });

  // What Enter and the large button do. They never replace a review unless a name has been typed.
  function main() {
    const { result, suggested, reviewed } = seen[at];
    if (typed.trim()) return [`Save as “${typed.trim()}”`, () => decide(typed)];
    if (reviewed) return [`Keep ${named(reviewed.label)}`, () => move(1)];
    return [`Confirm ${answer(result) || "that it cannot be judged"}`, () => decide(suggested)];
  }

  document.activeElement?.blur(); // Otherwise Enter would follow the link that led here once more.
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
    if (event.repeat) return event.key === "Enter" && event.preventDefault();
    if (event.key === "Enter" && event.target.matches("button, a, summary")) return;
    const choice = seen[at]?.choices.find((each) => each.key === event.key.toLowerCase());
    if (event.key === "ArrowLeft") move(-1);
    else if (event.key === "ArrowRight") move(1);
    else if (event.key === "Enter" && seen[at]) main()[1]();
    else if (event.key === "Delete") decide(null);
    else if (choice) decide(choice.label);
    // A letter begins a name: otherwise the Enter after it would confirm the model's.
    else return /^\p{L}$/u.test(event.key) && document.querySelector(".case [name=label]")?.focus();
    event.preventDefault();
  }, { signal });

  if (query.has("id")) attempt(async () => present(await get("case", { id: query.get("id") }), 0));
  repeat(() => seen[at] || busy || (looking = show(at).catch((error) => (problem = error.message)).then(redraw)), PAUSE, signal);

  // After a click, Enter still confirms. A button that is not ready keeps the focus, which `disabled` would drop.
  const button = (kind, action, content, ready = !busy) => html`<button class=${kind} aria-disabled=${!ready}
    @mousedown=${(event) => event.preventDefault()} @click=${single(() => ready && action())}>${content}</button>`;

  function nameField({ choices }) {
    const submit = (event) => {
      event.preventDefault();
      if (typed.trim()) decide(typed);
    };
    const type = (event) => {
      typed = event.target.value;
      redraw();
    };
    return html`<form @submit=${submit}>
      <input name="label" list="known-labels" placeholder="Another name" aria-label="Another name" maxlength="60" autocomplete="off"
        .value=${typed} @input=${type} @keydown=${(event) => event.key === "Escape" && event.target.blur()}>
      <datalist id="known-labels">${choices.map(({ label }) => html`<option value=${label}></option>`)}</datalist>
    </form>`;
  }

  const facts = (result) => html`<dl class="facts">
    ${figure("Station", result.station)}${result.camera ? figure("Camera", result.camera) : nothing}
    ${figure("No.", count(result.seq))}${figure("Time", moment(result.time))}
    ${Object.entries(CONTEXT).map(([key, name]) => (result.context[key] == null ? nothing : figure(name, String(result.context[key]))))}
    ${result.score == null ? nothing : figure("Score", number(result.score))}
    ${result.band ? figure("Band", result.band.map(number).join(" – ")) : nothing}
  </dl>`;

  // What varies in length comes after the buttons, so that they stay under the pointer.
  function sheet(item) {
    const { result, choices, reviewed, open, suggested } = item;
    const [ready, [text, act], withOutlines] = [Boolean(isReady()), main(), outlined ?? pictures.hasBoxes];
    const toggle = () => {
      outlined = !withOutlines;
      redraw();
    };
    return html`<div class="case" data-id=${result.id} aria-busy=${!ready}>
      ${pictures.render(withOutlines)}
      <section class="card panel">
        <p class="said">${badge(result.verdict)}<strong>${answer(result)}</strong></p>
        ${button("primary", act, saving ? "Saving…" : html`<kbd>Enter</kbd> ${text}`, ready)}
        ${reviewed ? html`<p class="earlier"><span>Reviewed as <b>${named(reviewed.label)}</b>${reviewed.by && ` by ${reviewed.by}`}, ${when(reviewed.time)}</span>
          ${button("", () => withdraw(item), "Withdraw")}</p>` : nothing}
        <h2>${reviewed ? "Or replace that with" : "Or correct it to"}</h2>
        <div class="choices ${!open && choices.length === GRADES.length ? "grade-scale" : ""}">${choices.map(({ key, label }) =>
          button("", () => decide(label), html`${key && key !== label ? html`<kbd>${key}</kbd>` : nothing}${label}`, ready))}</div>
        ${open ? nameField(item) : nothing}
        <div class="buttons">
          ${suggested == null && !reviewed ? nothing : button("", () => decide(null), html`<kbd>Del</kbd> Unusable`, ready)}
          <button aria-pressed=${withOutlines} @mousedown=${(event) => event.preventDefault()} @click=${toggle}>Outlines</button>
        </div>
        ${result.reason ? html`<p class="reason">${result.reason}</p>` : nothing}
        ${facts(result)}
        <div class="steps">${back()}${button("", () => move(1), html`Skip <kbd>→</kbd>`)}</div>
      </section>
    </div>`;
  }

  const back = () => button("", () => move(-1), html`<kbd>←</kbd> Back`, at > 0);

  function done() {
    const away = Object.entries(backlog.away);
    const left = new Set(skipped().map((each) => each.result.id)).size;
    const again = () => attempt(async () => {
      seen.splice(0, seen.length, ...seen.filter((each) => each.reviewed));
      await show(seen.length);
    });
    return html`<div class="empty">
      <h2>${backlog.ready || away.length ? "Nothing more to show now" : "Nothing to review"}</h2>
      ${away.map(([name, n]) => html`<p>${count(n)} more ${n === 1 ? "picture waits" : "pictures wait"} on ${name}, which is not live.</p>`)}
      ${backlog.ready > left ? html`<p>Asking the stations for ${count(backlog.ready - left)} more.</p>` : nothing}
      <p>New pictures appear here as they come.</p>
      <div class="buttons">${back()}${left && backlog.ready ? button("", again, `Show the ${count(left)} skipped`) : nothing}</div>
    </div>`;
  }

  function receipt({ item, reviewed, teaching }, stations) {
    const { seq, station: name } = item.result;
    const isAway = !stations.some((each) => each.name === name && each.live);
    const later = isAway ? ` ${name} is told when it is live again.` : "";
    if (!reviewed) return html`<p>The review of no. ${count(seq)} is withdrawn.${later}</p>`;
    const untaught = reviewed.label == null ? "nobody can judge it" : item.not_taught;
    return html`
      <p class="buttons">${button("", () => withdraw(item), "Undo")}<span>Saved no. ${count(seq)} as <b>${named(reviewed.label)}</b>.${later}
        ${untaught ? `It is not kept for teaching: ${untaught}.` : html`<a href=${address("#teach", { station: name })}>Teach from the reviewed pictures</a>`}</span></p>
      ${teaching ? html`<details><summary>Or in a terminal</summary>
        To keep the pass rule, run <code>${teaching.command}</code> in the folder that holds ${teaching.name}. The station has a copy of that
        model in its state folder, under models/, with a name that starts with ${teaching.hash.slice(0, 12)}.</details>` : nothing}`;
  }

  const total = () => backlog.ready + Object.values(backlog.away).reduce((sum, each) => sum + each, 0);

  return ({ stations }) => html`
    <div class="title">
      <h1>Review ${backlog && total() ? html`<span class="state waiting">${count(total())} waiting</span>` : nothing}</h1>
      <div class="actions">
        ${personField(redraw)}
        ${stationChoice(stations, station, (name) => (location.hash = address("#review", { station: name, passes })), "All stations")}
        <nav class="choice" aria-label="Results to review">
          <a href=${address("#review", { station })} aria-current=${passes == null}>Not passed</a>
          <a href=${address("#review", { station, passes: 1 })} aria-current=${passes != null}>Passed</a>
        </nav>
      </div>
    </div>
    ${problem ? alarm(problem) : nothing}
    ${saved?.warning ? alarm(saved.warning) : nothing}
    ${seen[at] ? sheet(seen[at]) : backlog && !problem ? done() : nothing}
    <div class="dim receipt" role="status">${saved ? receipt(saved, stations) : nothing}</div>`;
}
