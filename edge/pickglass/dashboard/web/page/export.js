import { html } from "./vendor/lit-html.js";
import { address } from "./api.js";

function download(event) {
  event.preventDefault();
  const { station, since, until } = Object.fromEntries(new FormData(event.target));
  const utc = (local) => local && new Date(local).toISOString();
  location.assign(address("api/results.csv", { station, since: utc(since), until: utc(until) }));
}

export function exporter(query) {
  return ({ stations }) => html`
    <div class="title"><h1>Export</h1></div>
    <form class="card panel export" @submit=${download}>
      <label>Station<select name="station">
        <option value="">All stations</option>
        ${stations.map(({ name }) => html`<option value=${name} ?selected=${name === query.get("station")}>${name}</option>`)}
      </select></label>
      <label>From<input name="since" type="datetime-local"></label>
      <label>Until<input name="until" type="datetime-local"></label>
      <p class="dim">Leave the times empty for the whole history. The file has a row per result, with its time in UTC.</p>
      <button class="primary">Download CSV</button>
    </form>`;
}
