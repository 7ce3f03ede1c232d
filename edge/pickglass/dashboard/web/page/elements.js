// The pieces of markup that the screens share. lit-html sets every value as text, so a name from the broker can never become markup.
import { html, nothing, svg } from "./vendor/lit-html.js";

// Each verdict and state has its own shape and word as well as its colour.
const SHAPES = {
  pass: svg`<circle cx="12" cy="12" r="10"/><path d="m7.5 12.5 3 3 6-7"/>`,
  fail: svg`<rect x="2.5" y="2.5" width="19" height="19" rx="2"/><path d="m8 8 8 8m0-8-8 8"/>`,
  review: svg`<path d="M12 1.2 22.8 12 12 22.8 1.2 12Z"/><path d="M9.7 9.8a2.3 2.3 0 1 1 2.3 2.6v.8m0 3v.1"/>`,
  invalid: svg`<circle cx="12" cy="12" r="10"/><path d="M5 19 19 5"/>`,
  alarm: svg`<path d="M12 3 22.5 21h-21Z"/><path d="M12 10v4.5m0 3v.1"/>`,
  untaught: svg`<circle cx="12" cy="12" r="10"/><path d="M12 7.5v9M7.5 12h9"/>`,
  quiet: svg`<circle cx="12" cy="12" r="10" stroke-dasharray="2.5 4.5"/><path d="M8 12h8"/>`,
};

export const icon = (name) => html`<svg class="icon" viewBox="0 0 24 24" aria-hidden="true">${SHAPES[name]}</svg>`;
export const badge = (verdict) => html`<span class="badge ${verdict}">${icon(verdict)}${verdict}</span>`;
export const alarm = (text) => html`<p class="notice" role="alert">${icon("alarm")}<span>${text}</span></p>`;
export const success = (text) => html`<p class="notice calm" role="status">${icon("pass")}<span>${text}</span></p>`;
export const panel = (kind, title, content, aside = nothing) =>
  html`<section class="card panel ${kind}"><header><h2>${title}</h2>${aside}</header>${content}</section>`;
export const figure = (name, value) => html`<div><dt>${name}</dt><dd>${value}</dd></div>`;
export const field = (text, control, hint) =>
  html`<label class="field"><span>${text}</span>${control}${hint ? html`<small>${hint}</small>` : nothing}</label>`;
export const hash = (model) => html`<code title=${model}>${model.slice(0, 12)}</code>`;

export function rate(perSecond) {
  if (perSecond == null) return "–";
  const [size, unit] = perSecond >= 0.95 || !perSecond ? [1, "s"] : perSecond >= 1 / 60 ? [60, "min"] : [3600, "h"];
  return html`${(perSecond * size).toLocaleString(undefined, { maximumFractionDigits: 1 })}<small>/${unit}</small>`;
}

// Chooses a station by its name. `any` is the text of the choice of none, if there is one.
export const stationChoice = (stations, chosen, choose, any) => html`
  <select aria-label="Station" @change=${(event) => choose(event.target.value)}>
    ${any ? html`<option value="" .selected=${!chosen}>${any}</option>` : nothing}
    ${stations.map(({ name }) => html`<option value=${name} .selected=${name === chosen}>${name}</option>`)}
  </select>`;

// For a button's click: the second click of a double click does nothing, since it may land on what the first one brought up.
export const single = (action) => (event) => {
  if (event.detail <= 1) action(event);
};

// A picture that may not exist: its frame then shows `absent` instead.
export function picture(source, description, absent) {
  const mark = (event) => event.target.parentNode.classList.toggle("absent", event.type === "error");
  return html`<div class="picture" data-absent=${absent}>
    <img src=${source} alt=${description} @load=${mark} @error=${mark}>
  </div>`;
}
