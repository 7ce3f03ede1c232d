// Who is at this browser. The name goes with each decision, so that sheets and the change log can say who made it.
import { html } from "./vendor/lit-html.js";

const KEY = "pickglass-person";
const LONGEST = 64;

export const person = () => localStorage.getItem(KEY) ?? "";

export const personField = (redraw) => html`<label class="person">Your name
  <input name="person" autocomplete="name" maxlength=${LONGEST} .value=${person()}
    @input=${(event) => { localStorage.setItem(KEY, event.target.value); redraw(); }}>
</label>`;
