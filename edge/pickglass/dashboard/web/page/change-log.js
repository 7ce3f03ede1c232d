// A station's changes of model, the latest first.
import { html } from "./vendor/lit-html.js";
import { hash } from "./elements.js";
import { moment } from "./wording.js";

const LOGGED = {
  deploy: "Made live", promote: "Made live", use: "Made live", shadow: "Put in shadow", drop: "Shadow stopped",
  rollback: "Rolled back to", file: "From the station file", article: "Chosen by its article",
};

export const changeLog = (changes) => html`<ol class="changes">${changes.map(({ verb, name, model, time, key }) => html`
  <li><b>${Object.hasOwn(LOGGED, verb) ? LOGGED[verb] : verb}</b> ${name} ${hash(model)}
    <span class="dim">${moment(time)}${key ? ` · key ${key}` : ""}</span></li>`)}</ol>`;
