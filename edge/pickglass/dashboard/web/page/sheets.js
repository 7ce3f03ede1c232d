// The forms that open the sheets of `pickglass report`, each as a page or as CSV.
import { html } from "./vendor/lit-html.js";
import { address } from "./api.js";
import { field, panel, stationChoice } from "./elements.js";

const KINDS = { lot: "Lot", specimen: "Specimen", shift: "Shift" };

// An address leaves out what is empty, and spacing does not count in a name.
export const rollKey = (name) => name || " ";
export const rollSheetAddress = (station, name, inspection) => address("api/rolls/sheet", { kind: "roll", station, name: rollKey(name), inspection });

const numeric = (text, name, least, most, step, placeholder) =>
  field(text, html`<input type="number" name=${name} min=${least} max=${most} step=${step} placeholder=${placeholder}>`);

// A new tab, so that the form is still there when a sheet is refused or needs another option.
const form = (fixed, fields) => html`<form class="sheet-form" @submit=${(event) => {
  event.preventDefault();
  const given = Object.fromEntries(new FormData(event.target));
  for (const key of ["since", "until"]) given[key] &&= new Date(given[key]).toISOString();
  window.open(address("api/rolls/sheet", { ...fixed, ...given, form: event.submitter?.value }));
}}>
  ${fields}
  <div class="buttons"><button class="primary" value="html">Open sheet</button><button value="csv">Download CSV</button></div>
</form>`;

export const rollSheet = (station, { name, inspection, limit }) => panel("", "Sheet", form({ kind: "roll", station, name: rollKey(name), inspection }, html`
  <div class="fields">
    ${numeric("Length on its ticket, m", "length", 0, 1e6, "any", "not known")}
    ${numeric("Limit", "limit", 0, 10000, "any", limit)}${numeric("Points for a hole", "hole_points", 1, 4, 1, "the station's")}
  </div>
  <label class="check"><input type="checkbox" name="no_holes" value="true">I have looked, and no defect of unknown kind is a hole</label>`));

// `changed` is called when another station or kind is chosen.
export function sheetChooser(query, changed) {
  let kind = Object.hasOwn(KINDS, query.get("sheet")) ? query.get("sheet") : "lot";
  let station = query.get("station");

  const lot = (name, placeholder) => field("Lot", html`<input name=${name} list="sheet-lots" maxlength="256" placeholder=${placeholder} autocomplete="off">`);
  const rubs = numeric("The test ends at, rubs", "final_rubs", 0, 1e9, 1, "as the lot says, or 2,000");
  const FIELDS = {
    lot: () => html`<div class="fields">${lot("name", "the latest")}${rubs}</div>`,
    specimen: () => html`<div class="fields">
      ${field("Specimen", html`<input name="name" maxlength="256" placeholder="the latest" autocomplete="off">`)}${lot("lot", "any")}${rubs}</div>`,
    shift: () => html`<div class="fields">
      ${field("From", html`<input type="datetime-local" name="since">`)}${field("To", html`<input type="datetime-local" name="until">`)}
      ${numeric("Downtime from, s", "stop", 1, 86400, "any", 60)}</div>
      <p class="dim">With one time, the shift has eight hours. With none, it ends at the latest result.</p>`,
  };

  function view(stations, lots) {
    if (!stations.length) return panel("", "Other sheets", html`<p class="dim">No station has been heard yet.</p>`);
    station ??= stations[0].name;
    const offered = stations.some(({ name }) => name === station) ? stations : [{ name: station }, ...stations];
    const tab = ([key, text]) => html`<button aria-pressed=${key === kind} @click=${() => { kind = key; changed(); }}>${text}</button>`;
    return panel("", "Other sheets", html`
      <div class="buttons">${Object.entries(KINDS).map(tab)}${stationChoice(offered, station, (name) => { station = name; changed(); })}</div>
      <datalist id="sheet-lots">${lots.map((name) => html`<option value=${name}></option>`)}</datalist>
      ${form({ kind, station }, FIELDS[kind]())}`);
  }
  return { view, station: () => station };
}
