// One job: the specimen that is being graded, the table of grades, the details and the log.
import { html, nothing } from "./vendor/lit-html.js";
import { address, get, Refusal, repeat } from "./api.js";
import { changer, outcome, requirementText, rubsText } from "./bench-common.js";
import { termsForm } from "./bench-form.js";
import { grading, placeText } from "./bench-grading.js";
import { alarm, figure, panel, single } from "./elements.js";
import { personField } from "./person.js";
import { gradeText, moment } from "./wording.js";

const PAUSE = 1500;
const HOLD = 2000; // ms for which no grade is taken, after the specimen on the screen was changed elsewhere
const DWELL = 400; // ms, likewise, for a picture that a grade has just brought up: a double press comes sooner
const MARKS = { overridden: "*", decided: "†" };

const isAt = (place) => (cell) => cell.specimen === place?.specimen && cell.rubs === place?.rubs;

// The first that is unconfirmed after that one, or else before it. An unrubbed piece that was skipped is not asked for again.
function nextCell(cells, index) {
  const isOpen = (cell) => !cell.assessment;
  return cells.slice(index + 1).find(isOpen) ?? cells.find((cell) => cell.rubs && isOpen(cell));
}

export function jobScreen(number, redraw, signal) {
  const changes = changer(redraw);
  // `place` is the cell on the screen. Only this person moves it, never someone else's change.
  let job, place, missing, editing, saved, heldUntil = 0;

  function show(latest) {
    if (!job) place = nextCell(latest.cells, latest.cells.findLastIndex((cell) => cell.assessment));
    if (!job || latest.version >= job.version) job = latest;
    redraw();
  }

  async function refresh() {
    try {
      const latest = await get("bench/job", { job: number });
      const [before, after] = [job, latest].map((each) => each?.cells.find(isAt(place)));
      if (!changes.busy && after?.revision > before?.revision && (before.picture || after.assessment)) {
        changes.problem = `${placeText(after)} has just been changed. Look at it before you go on.`;
        heldUntil = performance.now() + HOLD;
      }
      show(latest);
      missing = null;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      missing = error.message;
      redraw();
    }
  }

  const change = (send, then) => changes.run(async () => {
    try {
      show(await send());
    } catch (error) {
      if (error instanceof Refusal) await refresh().catch(() => {}); // It may be for a change that is not shown yet.
      throw error;
    }
    then?.();
  });
  const post = (verb, values, then) => change(() => changes.post(`bench/${verb}`, { job: number, ...values }), then);

  function go(cell) {
    if (changes.busy || !cell) return;
    [place, changes.problem] = [cell, null];
    redraw();
  }

  function advance() {
    [saved, place] = [place, nextCell(job.cells, job.cells.findIndex(isAt(place)))];
    if (place?.picture) heldUntil = performance.now() + DWELL;
  }

  const specimen = grading(number, redraw, signal, {
    changes,
    post,
    upload: (values, content) => change(() => changes.upload("bench/photograph", { job: number, ...values }, content)),
    isHeld: () => performance.now() < heldUntil,
    saved: () => job.cells.find(isAt(saved)),
    advance,
    step: (by) => go(place ? job.cells[job.cells.findIndex(isAt(place)) + by] : by < 0 && job.cells.at(-1)),
  });
  repeat(refresh, PAUSE, signal);

  function cellButton(cell) {
    const { assessment, picture } = cell;
    const text = !assessment ? (picture ? "?" : "·") : cell.rubs ? `${gradeText(assessment.pilling)}${MARKS[assessment.basis] ?? ""}` : "✓";
    const state = assessment ? `grade ${gradeText(assessment.pilling)}` : picture ? "not confirmed" : "not graded";
    const choose = (event) => {
      event.currentTarget.blur(); // The next key is for the specimen.
      go(cell);
      scrollTo({ top: 0 });
    };
    return html`<button aria-pressed=${isAt(place)(cell)} aria-label="${placeText(cell)}: ${state}" @click=${choose}>${text}</button>`;
  }

  function table() {
    const { specimens, requirement } = job.terms;
    const cellsAt = (rubs) => job.cells.filter((cell) => cell.rubs === rubs);
    const mean = (grade) => html`<td>${grade ? gradeText(grade) : ""}</td>`;
    const extras = ["fuzzing", "matting"].filter((kind) => job.means.some((means) => means[kind]));
    return html`<div class="scrolls"><table class="bench-table">
      <tr><th>Rubs</th>${Array.from({ length: specimens }, (_, index) => html`<th>No. ${index + 1}</th>`)}<th>Mean</th>${extras.map((kind) => html`<th>${kind}</th>`)}</tr>
      <tr><th>0</th>${cellsAt(0).map((cell) => html`<td colspan=${cell.specimen ? 1 : specimens}>${cellButton(cell)}</td>`)}</tr>
      ${job.means.map((means) => html`<tr class=${means.rubs === requirement?.rubs ? "bench-required" : ""}>
        <th>${rubsText(means.rubs)}</th>${cellsAt(means.rubs).map((cell) => html`<td>${cellButton(cell)}</td>`)}
        ${mean(means.pilling)}${extras.map((kind) => mean(means[kind]))}
      </tr>`)}
    </table></div>
    <p class="dim">Choose a grade to correct it. *&nbsp;overridden · †&nbsp;the station was not sure · ?&nbsp;not confirmed</p>`;
  }

  function details(stations) {
    const { terms } = job;
    const stop = () => {
      [editing, changes.problem] = [null, null];
      redraw();
    };
    const edit = () => {
      editing = { seen: job.terms_revision, form: termsForm(terms, redraw, false) };
      redraw();
    };
    const save = (changed) => post("terms", { terms: changed, seen: editing.seen }, stop);
    if (editing) {
      return editing.form(stations, save, html`
        ${changes.problem ? alarm(changes.problem) : nothing}
        <div class="buttons"><button class="primary" ?disabled=${changes.busy}>Save</button><button type="button" @click=${stop}>Cancel</button></div>`);
    }
    const facts = { Method: terms.method, Load: terms.load, Abradant: terms.abradant, Station: terms.station, Deviations: terms.deviations };
    return html`
      <dl class="facts">${Object.entries(facts).map(([name, value]) => figure(name, value || "–"))}</dl>
      <div class="buttons">
        <button ?disabled=${job.closed} @click=${edit}>Edit details</button>
        <button @click=${single(() => post("close", { closed: !job.closed }))}>${job.closed ? "Reopen" : "Close"} the job</button>
      </div>
      <details><summary>Who did what</summary><ul class="bench-log">${job.log.toReversed().map((entry) => html`
        <li class=${entry.is_correction ? "" : "dim"}>${entry.text}<small>${entry.by}, ${moment(entry.time)}</small></li>`)}</ul></details>`;
  }

  const sheet = (suffix) => address(`api/bench/report.${suffix}`, { job: number });
  const finished = () => html`<section class="card panel bench-finished">
    <h2 role="status">All ${job.due} grades are confirmed</h2>
    <p class="said">${outcome(job.conclusion)}</p><p>${job.conclusion.grounds}</p>
    <div class="buttons"><a class="button primary" href=${sheet("html")} target="_blank">Open the report</a><a class="button" href="#bench?new">New test</a></div>
    <p class="dim">The graded pictures are in the data set “${job.data_set}”, under <a href=${address("#teach", { station: job.terms.station, set: job.data_set })}>Teach</a>.</p>
  </section>`;

  return ({ stations }) => {
    if (!job) return missing ? alarm(missing) : nothing;
    const { terms, conclusion } = job;
    const cell = job.cells.find(isAt(place)) ?? (place = nextCell(job.cells, job.cells.length));
    const work = specimen(job, editing || job.closed ? null : cell, stations.find(({ name }) => name === terms.station));
    return html`
      <div class="title bench-title">
        <h1>${terms.lot} <small class="bench-article">${terms.article}</small></h1>
        <div class="actions">${personField(redraw)}<a class="button" href=${sheet("html")} target="_blank">Report</a><a class="button" href=${sheet("csv")}>CSV</a></div>
      </div>
      ${missing ? alarm(missing) : nothing}
      ${changes.problem && !editing && (job.closed || !cell) ? alarm(changes.problem) : nothing}
      ${editing ? nothing : job.closed ? html`<p class="dim">This job is closed. Reopen it to grade or to correct.</p>` : cell ? work : finished()}
      ${job.backlog.map(alarm)}
      <div class="bench-below">
        ${editing ? nothing : panel("bench-grades", `${job.graded} of ${job.due} graded`, html`<p>${conclusion.grounds}</p>${table()}`,
          html`<span>${requirementText(terms.requirement)} ${outcome(conclusion)}</span>`)}
        ${panel("bench-terms", "Details", details(stations))}
      </div>`;
  };
}
