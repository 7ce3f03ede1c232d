// A station at a glance.
import { html, nothing } from "./vendor/lit-html.js";
import { address } from "./api.js";
import { alarm, answer, count, duration, figure, icon, percent, picture, rate, words } from "./parts.js";

const WHY_QUIET = {
  silent: "Not heard",
  offline: "Link lost",
  stopped: "Shut down",
  unknown: "No contact",
  stalled: "No results",
  fault: "Cannot judge",
};
// A result older than this is shown with its age.
const FRESH_SECONDS = 5;

// A picture carries its verdict, so it is shown only while results come.
export const isStill = (station) => station.state !== "running";
export const needsAttention = (station) => isStill(station) || station.alarms.length > 0;

export function headline({ state, last, quiet, idle }) {
  let [kind, word, detail] = [state === "fault" ? "alarm" : "quiet", state, WHY_QUIET[state] ?? "No result yet"];
  if (state === "running" && last) {
    [kind, word] = [last.verdict, last.verdict];
    detail = last.verdict === "invalid" ? last.cause : answer(last);
    if (idle > FRESH_SECONDS) detail = `${detail}, ${`${duration(idle)} ago`.replaceAll(" ", "\u00a0")}`;
  } else if (state === "silent" && quiet != null) {
    detail = `for ${duration(quiet)}`;
  }
  return html`<div class="headline ${kind}">${icon(kind)}<strong>${words(word)}</strong><span>${detail}</span></div>`;
}

// The latest verdicts, oldest first. A mark's height and filling tell its verdict.
const strip = (recent) => html`<div class="strip" aria-hidden="true">${recent.map((verdict) => html`<i class=${verdict}></i>`)}</div>`;

export const livePicture = (station) =>
  station.snapshot
    ? picture(address("api/snapshot", { station: station.name, n: station.snapshot }), "Live picture", "No live picture")
    : html`<div class="picture absent" data-absent="No live picture"></div>`;

export const figures = (station) => html`<dl class="figures">
  ${figure("Yield", percent(station.passed, station.counted))}
  ${figure("Rate", station.live ? rate(station.rate) : "–")}
  ${figure("Inspected", count(station.last?.seq ?? 0))}
</dl>`;

export const tile = (station, roomy) => html`
  <a class="card tile ${isStill(station) ? "still" : ""} ${station.alarms.length ? "alarmed" : ""}"
     href=${address("#station", { station: station.name })} data-station=${station.name}>
    <header><h2>${station.name}</h2><span class="state">${words(station.state)}</span></header>
    ${headline(station)}
    ${roomy ? html`${livePicture(station)}${strip(station.recent)}` : nothing}
    ${figures(station)}
    ${station.alarms.map(alarm)}
  </a>`;
