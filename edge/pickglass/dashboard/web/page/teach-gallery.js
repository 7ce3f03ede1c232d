// A set's pictures by label. Select some, then label, regroup or delete them; each edit can be undone.
import { html, nothing } from "./vendor/lit-html.js";
import { address, newToken, post, worker } from "./api.js";
import { alarm, panel, picture, single } from "./elements.js";
import { labelChoices, labelsIn, labelText, shortLabel } from "./teach-words.js";
import { count, counted } from "./wording.js";

const FIRST_SHOWN = 12, MORE_SHOWN = 120; // pictures of one label

export function gallery(shared) {
  const { name, redraw, signal } = shared;
  const job = worker(redraw);
  // Ids change with every edit, so a picture that someone else has changed drops out of the selection.
  const selected = new Set(), shownOf = new Map();
  const fields = { label: "", group: "", article: "" };
  let anchor, large, grouped = {};

  const source = (key, isLarge) => address("api/teach/picture", { set: name, key, large: isLarge });
  const selection = () => shared.set.pictures.filter(({ id }) => selected.has(id));

  function byLabel() {
    const { set } = shared;
    if (grouped.revision !== set.revision) {
      const lists = new Map(["", ...labelsIn(set)].map((label) => [label, []]));
      for (const each of set.pictures.toReversed()) lists.get(each.label).push(each);
      grouped = { revision: set.revision, lists: [...lists].filter(([, list]) => list.length), choices: labelChoices(set) };
    }
    return grouped.lists;
  }

  const change = (path, body) => job.run(async () => {
    try {
      await post(path, { set: name, ...body }, 60);
      selected.clear();
      Object.assign(fields, { label: "", group: "", article: "" });
    } finally {
      await shared.refresh().catch(() => {});
    }
  });
  const edit = (what, pictures = selection()) => change("teach/edit", { ids: pictures.map(({ id }) => id), edit: what });
  const undo = () => shared.set.undo && change("teach/undo", { token: shared.set.undo.token });

  function select(list, isOn) {
    for (const { id } of list) isOn ? selected.add(id) : selected.delete(id);
    job.problem = null;
    redraw();
  }
  function toggle(event, list, each) {
    const [from, to] = [list.findIndex(({ id }) => id === anchor), list.indexOf(each)];
    anchor = each.id;
    if (event.shiftKey && from >= 0) select(list.slice(Math.min(from, to), Math.max(from, to) + 1), true);
    else select([each], !selected.has(each.id));
  }

  // `overlay` is the address of a picture to show in place of the plain one.
  function enlarge(key, overlay, remark) {
    large = { key, overlay, remark };
    redraw();
    document.querySelector(".teach-large").showModal();
  }

  addEventListener("keydown", (event) => {
    if (!shared.set || large || event.repeat || event.target.matches("input, select, textarea")) return;
    if (event.key === "Escape") select(selection(), false);
    else if (event.key === "Delete" && selection().length) edit({ delete: true });
    else if (event.key === "l" && !event.ctrlKey && !event.metaKey) document.querySelector(".teach-bar button")?.focus();
    else if (event.key === "z" && (event.ctrlKey || event.metaKey)) undo();
  }, { signal });

  const card = (list, each) => html`<div class="teach-card">
    <button aria-pressed=${selected.has(each.id)} aria-label="Select ${each.name}" @click=${(event) => toggle(event, list, each)}>
      <img loading="lazy" alt="" draggable="false" src=${source(each.key)}></button>
    <button class="teach-name" aria-label="Enlarge ${each.name}" title=${each.name} @click=${() => enlarge(each.key)}>${each.name || "Enlarge"}</button>
    ${each.group || each.article ? html`<small title=${details(each)}>${[each.group, each.article].filter(Boolean).join(" · ")}</small>` : nothing}
  </div>`;

  function section([label, list]) {
    const shown = shownOf.get(label) ?? (label ? FIRST_SHOWN : MORE_SHOWN);
    const isAll = list.every(({ id }) => selected.has(id));
    const specimens = new Set(list.map(({ group, key }) => group ?? key)).size;
    const text = labelText(shared.set.task, label);
    return html`<section class="teach-label" aria-label=${text}>
      <header><h3>${text}</h3>
        <span class="dim">${counted(list.length, "picture")}${specimens < list.length ? ` of ${counted(specimens, "specimen")}` : ""}</span>
        ${list.length > shown ? html`<button @click=${() => { shownOf.set(label, shown + MORE_SHOWN); redraw(); }}>Show more</button>` : nothing}
        <button @click=${() => select(list, !isAll)}>${isAll ? "Select none" : `Select all ${count(list.length)}`}</button></header>
      <div>${list.slice(0, shown).map((each) => card(list, each))}</div>
    </section>`;
  }

  const entry = (field, hint, action, pictures) => html`<form @submit=${(event) => {
    event.preventDefault();
    if (fields[field].trim()) edit({ [field]: fields[field] }, pictures);
  }}><input aria-label=${hint} placeholder=${hint} maxlength=${shared.set.limits.text} .value=${fields[field]}
      @input=${(event) => { fields[field] = event.target.value; redraw(); }}>
    <button ?disabled=${job.busy || !fields[field].trim()}>${action}</button></form>`;

  const act = (text, what, pictures, kind = "") =>
    html`<button class=${kind} ?disabled=${job.busy} @click=${single(() => edit(what(), pictures))}>${text}</button>`;

  const labelButtons = (pictures) => html`<div class="teach-labels" role="group" aria-label="Give a label">
    <span class="dim">${shared.set.task === "pilling" ? "Grade" : "Label"}${large ? nothing : html` <kbd>L</kbd>`}</span>
    ${grouped.choices.map((label) => html`<button ?disabled=${job.busy} aria-pressed=${pictures.every((each) => each.label === label)}
      @click=${single(() => edit({ label }, pictures))}>${shortLabel(shared.set.task, label)}</button>`)}
    ${shared.set.task === "pilling" ? nothing : entry("label", "Another label", "Give it", pictures)}
  </div>`;

  function bar() {
    const [chosen, { undo: step, task }] = [selection(), shared.set];
    if (!chosen.length && !step && !job.problem) return nothing;
    return html`<div class="teach-bar ${chosen.length || job.problem ? "teach-busy" : ""}">
      ${job.problem ? alarm(job.problem) : nothing}
      ${chosen.length ? html`
        ${labelButtons(chosen)}
        <div class="buttons">
          <b role="status">${count(chosen.length)} selected</b>
          ${chosen.length > 1 ? act("One specimen", () => ({ group: `specimen ${newToken().slice(0, 6)}` }), chosen) : nothing}
          ${chosen.some(({ group }) => group) ? act("Separate specimens", () => ({ group: "" }), chosen) : nothing}
          ${act("Delete", () => ({ delete: true }), chosen, "danger")}
          <button @click=${() => select(chosen, false)}>Done</button>
          <details><summary>More</summary><div class="buttons">
            ${entry("group", "Specimen or roll", "Name it", chosen)}
            ${task === "pilling" ? entry("article", "Article", "Name it", chosen) : nothing}
            ${act("Take the label away", () => ({ label: "" }), chosen)}
          </div></details>
        </div>`
      : step ? html`<div class="buttons"><span role="status">${step.text}.</span><button ?disabled=${job.busy} @click=${single(undo)}>Undo</button></div>` : nothing}
    </div>`;
  }

  function dialog() {
    const each = large && shared.set.pictures.find(({ key }) => key === large.key);
    const close = (event) => event.target.closest("dialog").close();
    return html`<dialog class="teach-large" aria-label="The picture" @close=${() => { large = null; redraw(); }}>${!large ? nothing : html`
      <div class="title"><b>${each?.name ?? "This picture is no longer in the set."}</b><button @click=${close}>Close</button></div>
      ${each || large.overlay ? picture(large.overlay ?? source(each.key, true), "", "It cannot be read") : nothing}
      ${large.remark ? html`<p>${large.remark}</p>` : nothing}
      ${job.problem ? alarm(job.problem) : nothing}
      ${each ? html`<div class="title">${labelButtons([each])}${act("Delete", () => ({ delete: true }), [each], "danger")}</div>
        <p class="dim">${details(each)}</p>` : nothing}`}</dialog>`;
  }

  const discard = () => job.run(async () => {
    await post("teach/discard", { set: name });
    location.hash = address("#teach", { station: shared.station });
  });

  function view() {
    const [lists, { pictures, folder }] = [byLabel(), shared.set];
    return html`${panel("teach-gallery", "2. Check the labels", html`
      ${lists.length
        ? html`<p class="dim">Select pictures to label or delete them, or press a name to see that one large.
            If several show the same piece, make them one specimen, or the figures will flatter the model.</p>${lists.map(section)}`
        : html`<div class="title"><p class="dim">There are no pictures yet.</p><button @click=${single(discard)}>Remove this empty set</button></div>`}
      ${lists.length ? html`<details><summary>Where they are kept</summary><p><code>${folder}</code> is a folder that <code>pickglass train</code> reads too.</p></details>` : nothing}
      ${bar()}`, html`<span class="dim">${counted(pictures.length, "picture")}</span>`)}${dialog()}`;
  }

  return { view, enlarge };
}

const details = ({ group, article, mm_per_px, lamps, has_reference }) => [
  group ? `Specimen: ${group}` : "A specimen of its own",
  article && `article ${article}`,
  mm_per_px && `${mm_per_px} mm per pixel`,
  lamps > 1 && `${lamps} lamps`,
  has_reference && "with its unrubbed piece",
].filter(Boolean).join(" · ");
