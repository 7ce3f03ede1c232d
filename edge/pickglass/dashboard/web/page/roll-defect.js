// A roll's defects: their cards, and the dialog in which a person dismisses, renames or restores one.
import { html, nothing } from "./vendor/lit-html.js";
import { address, get, post, Refusal, worker } from "./api.js";
import { alarm, single } from "./elements.js";
import { person, personField } from "./person.js";

const STANDINGS = { unconfirmed: "To be confirmed", allowed: "Allowed", seam: "Scores nothing", dismissed: "Dismissed" };
const RETRY = 15000; // ms after which a picture that failed is asked for again

const points = ({ standing, counted }) => STANDINGS[standing] ?? `${counted} point${counted === 1 ? "" : "s"}`;
const place = ({ along_mm, length_mm, width_mm }) => `${(along_mm / 1000).toFixed(2)} m · ${length_mm.toFixed(0)} × ${width_mm.toFixed(0)} mm`;

// One at a time: a browser has few connections, and a slow station must not take those that the rest of the page needs.
function closeUps(redraw) {
  const loaded = new Set(), failedAt = new Map();
  let busy = false;
  async function load(source) {
    busy = true;
    await Object.assign(new Image(), { src: source }).decode().then(() => loaded.add(source), () => failedAt.set(source, performance.now()));
    busy = false;
    redraw();
  }
  return ({ picture, number }) => {
    const source = picture && address("api/rolls/picture", picture);
    if (loaded.has(source)) return html`<div class="picture"><img src=${source} alt="Defect ${number}"></div>`;
    if (source && !busy && performance.now() > (failedAt.get(source) ?? -RETRY) + RETRY) load(source);
    return html`<div class="picture absent" data-absent=${!source ? "Not kept" : failedAt.has(source) ? "Not available now" : "…"}></div>`;
  };
}

// `roll` gives the roll's parameters for the server. `saved` is called with a sentence after each change.
export function defectDesk(roll, redraw, saved) {
  const closeUp = closeUps(redraw), job = worker(redraw);
  const dialog = () => document.querySelector(".roll-dialog");
  // The defect as the person was shown it. It stays so while the roll runs on, and the server checks its version.
  let shown, itsRoll;

  function open(defect) {
    [shown, itsRoll, job.problem] = [defect, roll(), null];
    redraw();
    dialog().querySelector("[name=kind]").value = "";
    if (!dialog().open) dialog().showModal();
  }

  const decide = (action, label) => job.run(async () => {
    const { number, version } = shown;
    try {
      await post("rolls/amend", { ...itsRoll, number, version, action, label, by: person() }, 30);
    } catch (error) {
      if (error instanceof Refusal) shown = await get("rolls/defect", { ...itsRoll, number }).catch(() => shown);
      throw error;
    }
    await saved(`Defect ${number} is ${{ dismiss: "dismissed", rename: `now named ${label}`, restore: "restored" }[action]}.`);
    dialog()?.close();
  });

  function rename(event) {
    event.preventDefault();
    decide("rename", event.target.elements.kind.value.trim());
  }

  const content = (defect, kinds) => html`
    <header><h2 id="roll-dialog-title">${defect.number}. ${defect.label}</h2><button autofocus @click=${() => dialog().close()}>Close</button></header>
    ${closeUp(defect)}
    <div>
      <p><b>${points(defect)}</b> · ${place(defect)} · ${defect.across_mm.toFixed(0)} mm from the edge${defect.camera ? ` · camera ${defect.camera}` : ""}</p>
      ${defect.standing === "defect" && defect.counted < defect.points ? html`<p class="dim">Alone it would count ${defect.points}, but no yard counts more than 4.</p>` : nothing}
      ${defect.change ? html`<p class="dim reason">${defect.change}</p>` : nothing}
    </div>
    ${job.problem ? alarm(job.problem) : nothing}
    ${personField(redraw)}
    <form class="buttons" @submit=${rename}>
      <input name="kind" list="roll-kinds" aria-label="Its kind" placeholder="Its kind, such as ${kinds[0]}" required maxlength="64" autocomplete="off">
      <datalist id="roll-kinds">${kinds.map((kind) => html`<option value=${kind}></option>`)}</datalist>
      <button>Rename</button>
    </form>
    <div class="buttons">
      <button class="primary" ?hidden=${defect.standing === "dismissed"} @click=${single(() => decide("dismiss"))}>Dismiss: no defect</button>
      <button ?hidden=${defect.label === kinds[0] && defect.standing === "defect"} @click=${single(() => decide("rename", kinds[0]))}>It is a hole</button>
      <button ?hidden=${!defect.is_amended} @click=${single(() => decide("restore"))}>Restore</button>
    </div>`;

  return {
    openNumber: (number) => get("rolls/defect", { ...roll(), number }).then(open),
    dialog: (kinds) => html`<dialog class="roll-dialog" aria-labelledby="roll-dialog-title" aria-busy=${job.busy}>${shown ? content(shown, kinds) : nothing}</dialog>`,
    card: (defect) => html`<button class="roll-card is-${defect.standing}" @click=${single(() => open(defect))}>
      ${closeUp(defect)}
      <span class="roll-card-head"><b>${defect.number}. ${defect.label}</b><span>${points(defect)}</span></span>
      <span class="dim">${place(defect)}</span>
    </button>`,
  };
}
