// The rolls and reports screen: the list of rolls and the sheets, or with a station in the address, one roll.
import { html, nothing } from "./vendor/lit-html.js";
import { address, get, Refusal, repeat } from "./api.js";
import { alarm, panel } from "./elements.js";
import { standingStops } from "./roll-stops.js";
import { indexing, roll, rollName } from "./roll.js";
import { rollKey, rollSheetAddress, sheetChooser } from "./sheets.js";
import { count, moment } from "./wording.js";

const PAUSE = 1000;

function table({ rolls, found }, find) {
  if (!rolls.length) {
    return html`<p class="dim">${find ? "No roll has that name." : html`No station has inspected a roll yet. One does once its file has a <code>[roll]</code> table.`}</p>`;
  }
  return html`<ul class="roll-list">${rolls.map(({ name, stations, time, is_running }) => html`<li>
      <a href=${address("#rolls", { station: stations[0], roll: rollKey(name) })}>
        <b>${rollName(name)} ${is_running ? html`<span class="state">Running</span>` : nothing}</b>
        <span class="dim">${stations.toSorted().join(", ")}</span><span class="dim">${moment(time)}</span>
      </a>
      <a class="button" href=${rollSheetAddress(stations[0], name)} target="_blank" aria-label="Sheet of ${rollName(name)}">Sheet</a></li>`)}</ul>
    ${found > rolls.length ? html`<p class="dim">The latest ${rolls.length} of ${count(found)}. Find an older one by its name.</p>` : nothing}`;
}

export function rolls(query, redraw, signal) {
  if (query.has("station") && !query.has("sheet")) return roll(query, redraw, signal);
  const stops = standingStops(redraw, signal);
  let listing, refusal, find = "", asked = 0;

  async function read() {
    const mine = ++asked;
    try {
      const answer = await get("rolls", { find, station: sheets.station() });
      if (mine === asked) [listing, refusal] = [answer, null];
    } catch (error) {
      refusal = error instanceof Refusal ? error.message : null; // A lost server has its own notice.
    }
    redraw();
  }
  const sheets = sheetChooser(query, read);
  repeat(read, PAUSE, signal);

  const search = html`<input type="search" aria-label="Find a roll" placeholder="Find a roll" maxlength="256"
    @input=${(event) => { find = event.target.value; read(); }}>`;
  return ({ stations }) => html`
    <div class="title"><h1>Reports</h1></div>
    ${stops()}${refusal ? alarm(refusal) : nothing}
    <div class="roll-home">
      ${panel("", "Rolls", !listing ? nothing : listing.indexed < 1 ? indexing(listing.indexed) : table(listing, find), search)}
      ${sheets.view(stations, listing?.lots ?? [])}
    </div>`;
}
