import { html, nothing } from "./vendor/lit-html.js";
import { address, get, repeat } from "./api.js";
import { alarm } from "./elements.js";

const PAUSE = 5000;

export function exporter(query, redraw, signal) {
  let names = [], problem;

  // Hidden stations have a history too.
  repeat(async () => {
    names = await get("stations");
    redraw();
  }, PAUSE, signal);

  function download(event) {
    event.preventDefault();
    const { station, since, until, corrected } = Object.fromEntries(new FormData(event.target));
    const utc = (local) => local && new Date(local).toISOString();
    problem = since && until && since >= until ? "From must be earlier than Until." : null;
    if (!problem) location.assign(address("api/results.csv", { station, since: utc(since), until: utc(until), corrected }));
    redraw();
  }

  const wanted = query.get("station");
  return () => html`
    <div class="title"><h1>Export</h1></div>
    <form class="card panel export" @submit=${download}>
      <label class="field">Station<select name="station">
        <option value="">All stations</option>
        ${[...new Set([wanted, ...names])].filter(Boolean).map((name) => html`<option value=${name} ?selected=${name === wanted}>${name}</option>`)}
      </select></label>
      <div class="fields">
        <label class="field">From<input name="since" type="datetime-local" max="9999-12-30T23:59"></label>
        <label class="field">Until<input name="until" type="datetime-local" max="9999-12-30T23:59"></label>
      </div>
      <label class="field">Verdicts<select name="corrected">
        <option value="1">With corrections, as on the sheets</option>
        <option value="">As the stations gave them</option>
      </select></label>
      <p class="dim">Leave the times empty for the whole history. The file has a row per result, with its time in UTC.</p>
      ${problem ? alarm(problem) : nothing}
      <button class="primary">Download CSV</button>
    </form>`;
}
