// A station at a glance.
import { html, nothing } from "./vendor/lit-html.js";
import { address } from "./api.js";
import { figure, icon, rate } from "./elements.js";
import { inStep } from "./snapshot.js";
import { answer, count, duration, percent, words } from "./wording.js";

const WHY_QUIET = {
  hidden: "Until heard again",
  silent: "Not heard",
  offline: "Link lost",
  stopped: "Shut down",
  unknown: "No contact",
  stalled: "No results",
  fault: "Cannot judge",
};
// A result older than this is shown with its age.
const FRESH_SECONDS = 5;
// A longer name is set smaller, and wraps.
const SHORT_NAME = 16;

// It is there, and waits for its first model.
export const isUntaught = (station) => station.live && station.model === "";
// A picture carries its verdict, so it is shown only while results come.
export const isStill = (station) => station.state !== "running" && !isUntaught(station);
const isAlarmed = (station) => station.alarms.length + station.stops.length > 0;
export const needsAttention = (station) => isStill(station) || isAlarmed(station);

const unbroken = (text) => text.replaceAll(" ", "\u00a0");

function headline(station, result) {
  const { state, quiet, idle } = station;
  let [kind, word, detail] = [state === "fault" ? "alarm" : "quiet", state, WHY_QUIET[state] ?? "No result yet"];
  if (station.live && station.stops.length) {
    [kind, word, detail] = ["alarm", "stop", "Until acknowledged"];
  } else if (isUntaught(station)) {
    [kind, word, detail] = ["untaught", "new", "No model yet"];
  } else if (state === "running" && result) {
    [kind, word] = [result.verdict, result.verdict];
    detail = [result.verdict === "invalid" ? result.cause : answer(result), result.camera && `camera ${result.camera}`,
      idle > FRESH_SECONDS && unbroken(`${duration(idle)} ago`)].filter(Boolean).join(", ");
  } else if (state === "silent" && quiet != null) {
    detail = `for ${duration(quiet)}`;
  }
  return html`<div class="headline ${kind}">${icon(kind)}<strong>${words(word)}</strong><span>${detail}</span></div>`;
}

// The verdict above its own picture.
export function verdictAndPicture(station) {
  const { result, image, absent } = inStep(station);
  return html`${headline(station, result)}<div class="picture ${image ? "" : "absent"}" data-absent=${absent}>${image ?? nothing}</div>`;
}

// Its stops and alarms, each with its age.
export function notices({ name, stops, alarms }) {
  const notice = (kind, { text, camera, age }, action = nothing) => html`<p class="notice ${kind}">${icon("alarm")}
    <span>${camera ? `Camera ${camera}: ` : ""}${text}${age == null ? nothing : html` <time>${unbroken(`for ${duration(age)}`)}</time>`} ${action}</span></p>`;
  const release = html`<a href=${address("#rolls", { station: name })}>See it and acknowledge</a>`;
  return html`${stops.map((each) => notice("stop", each, release))}${alarms.map((each) => notice("", each))}`;
}

export const invitation = (station) => html`<p class="invitation">
  <a class="button primary" href=${address("#teach", { station: station.name })}>Teach it a model</a></p>`;

// The latest verdicts, oldest first. A mark's height and filling tell its verdict.
const strip = (recent) => html`<div class="strip" aria-hidden="true">${recent.map((verdict) => html`<i class=${verdict}></i>`)}</div>`;

export const figures = (station) => html`<dl class="figures">
  ${figure("Yield", percent(station.passed, station.counted))}
  ${figure("Rate", station.live ? rate(station.rate) : "–")}
  ${figure("Inspected", count(station.last?.seq ?? 0))}
</dl>`;

// The name's link covers the whole tile, below its other links.
export const tile = (station, roomy, pictured) => html`
  <article class="card tile ${isStill(station) ? "still" : ""} ${isAlarmed(station) ? "alarmed" : ""}" data-station=${station.name}>
    <header>
      <h2 class=${station.name.length > SHORT_NAME ? "long" : ""}><a href=${address("#station", { station: station.name })}>${station.name}</a></h2>
      <span class="state">${isUntaught(station) ? "ready" : words(station.state)}</span>
    </header>
    ${isAlarmed(station) ? notices(station) : nothing}
    ${pictured ? verdictAndPicture(station) : headline(station, station.last)}
    ${isUntaught(station) ? invitation(station) : html`${roomy ? strip(station.recent) : nothing}${figures(station)}`}
  </article>`;
