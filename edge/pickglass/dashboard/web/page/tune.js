// The tuning screen: change a live model's rule, see which kept pictures would change their verdict, and send it.
import { html, nothing, svg } from "./vendor/lit-html.js";
import { address, get, post, worker } from "./api.js";
import { deployment, PATIENCE_SECONDS } from "./deployment.js";
import { alarm, badge, panel, single, stationChoice } from "./elements.js";
import { bytesOf, maskPainter } from "./tune-mask.js";
import { changesOf, ruleFields } from "./tune-rule.js";
import { answer, count, counted } from "./wording.js";

const WAIT_SECONDS = 60;
// The changes that have not been sent, by station and model, so that a look at another screen loses none.
const drafts = new Map();

const outline = ({ x, y, width, height, allowed }) =>
  svg`<rect class=${allowed ? "allowed" : ""} x=${x - 2} y=${y - 2} width=${width + 4} height=${height + 4}/>`;
const outlines = ({ width, height }, finding) =>
  html`<svg class="tune-regions ${finding.verdict}" viewBox="0 0 ${width} ${height}" aria-hidden="true">${finding.regions.map(outline)}</svg>`;
const sizeOf = ({ width, height, width_mm, height_mm }) =>
  width_mm ? `${Math.max(width_mm, height_mm)} mm` : `${Math.max(width, height)} px`;

function save({ name, content }) {
  const link = Object.assign(document.createElement("a"), { download: name, href: URL.createObjectURL(new Blob([bytesOf(content)])) });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), WAIT_SECONDS * 1000);
}

function tuning(station, redraw, signal) {
  const models = deployment(station, redraw, signal);
  const [opening, saving] = [worker(redraw), worker(redraw)];
  // `preview` answers the draft as it was at `answered`, which counts its edits as `edits` does.
  let subject, draft, painter, preview, problem, shown, edits = 0, answered = 0, isAsking = false;

  const open = () => opening.run(async () => {
    subject = await get("tune", { station }, WAIT_SECONDS);
    const key = `${subject.model} ${station}`;
    if (!drafts.has(key)) drafts.set(key, { values: {}, strokes: [] });
    [draft, shown, preview] = [drafts.get(key), subject.pictures[0], null];
    painter = subject.settings.ignore == null ? null : await maskPainter(subject.settings.ignore, draft.strokes, edited, redraw);
    edited();
  });

  const request = () => ({
    station, model: subject.model, name: subject.name, tuning: { ...changesOf(subject, draft.values), ignore: painter?.file() },
  });

  // One request is under way at a time, and the next has the latest values.
  async function edited() {
    edits += 1;
    redraw();
    if (isAsking) return;
    isAsking = true;
    while (answered !== edits && !signal.aborted) {
      const [asked, body] = [edits, request()];
      try {
        const found = await post("tune/preview", { ...body, pictures: subject.pictures.map(({ id }) => id) }, WAIT_SECONDS);
        [preview, problem] = [body.model === subject.model ? { ...found, body } : null, null];
      } catch (error) {
        [preview, problem] = [null, error.message];
      }
      answered = asked;
      redraw();
    }
    isAsking = false;
  }

  function reset() {
    draft.values = {};
    painter?.reset();
    edited();
  }

  const after = (picture) => preview?.findings[picture.id] ?? picture.finding;
  const isChanged = (picture) => after(picture).verdict !== picture.finding.verdict;
  const verdicts = (picture) => html`<span class="tune-verdicts">
    ${badge(picture.finding.verdict)}${isChanged(picture) ? html`<span aria-label="becomes">→</span>${badge(after(picture).verdict)}` : nothing}</span>`;

  function stage() {
    if (!shown) return html`<p class="dim">This station has kept no picture for this model yet. Let it inspect some, then fetch them.</p>`;
    const finding = after(shown);
    const defects = subject.labels.kind === "flaws" ? finding.regions.slice(0, 3) : [];
    return html`
      <div class="tune-stage" .style=${`--aspect: ${shown.width / shown.height}`}>
        <img src=${address("api/picture", { id: shown.id, original: 1 })} alt="Picture no. ${shown.seq}" draggable="false">
        ${outlines(shown, finding)}${painter?.layer(shown)}
      </div>
      <p class="tune-said">${verdicts(shown)}<span>${[
        !defects.length && answer(finding), ...defects.map((one) => `${one.label} of ${sizeOf(one)}${one.allowed ? ", allowed" : ""}`),
        finding.reason, shown.reviewed_as && `reviewed as ${shown.reviewed_as}`,
      ].filter(Boolean).join(" · ")}</span></p>
      ${painter?.tools(shown)}`;
  }

  function outcome() {
    if (!preview) return problem ? "No preview" : "Judging…";
    const changed = subject.pictures.filter(isChanged);
    const passing = changed.filter((picture) => after(picture).verdict === "pass").length;
    const stopped = changed.filter((picture) => picture.finding.verdict === "pass").length;
    const lost = subject.pictures.length - Object.keys(preview.findings).length;
    const ways = [passing && `${count(passing)} would now pass`, stopped && `${count(stopped)} would no longer pass`].filter(Boolean);
    return `${changed.length ? count(changed.length) : "None"} of ${counted(subject.pictures.length - lost, "kept picture")} would change${ways.length ? `: ${ways.join(", ")}` : ""}.`;
  }

  const thumbnail = (picture) => html`
    <button class="tune-thumbnail ${isChanged(picture) ? "changed" : ""}" aria-pressed=${picture === shown} data-seq=${picture.seq}
      @click=${(event) => { shown = picture; redraw(); event.target.closest(".tune").querySelector(".tune-picture").scrollIntoView({ block: "nearest" }); }}>
      <span class="picture"><img loading="lazy" src=${address("api/tune/picture", { id: picture.id })} alt="">${outlines(picture, after(picture))}</span>
      ${verdicts(picture)}<small>No. ${count(picture.seq)}${picture.reviewed_as ? ` · ${picture.reviewed_as}` : ""}</small>
    </button>`;

  open();

  return () => {
    if (!subject) {
      return opening.problem
        ? html`${alarm(opening.problem)}<div class="buttons"><button @click=${open}>Try again</button></div>`
        : html`<div class="empty"><p>Fetching the model and its kept pictures…</p></div>`;
    }
    const isCurrent = answered === edits;
    const isNew = isCurrent && preview && preview.model !== subject.model;
    const live = models.state?.live;
    const { body, model } = preview ?? {};
    const offer = isNew ? { model, basedOn: subject.model, send: (order) => post("tune/send", { ...body, order }, PATIENCE_SECONDS) } : null;
    const rule = html`
      ${live && live.model !== subject.model ? html`<p class="dim">These settings start from ${subject.name}, which is no longer live.</p>
        <div class="buttons"><button ?disabled=${opening.busy} @click=${open}>Start from the live model</button></div>` : nothing}
      ${ruleFields(subject, draft.values, edited)}
      <p class="tune-outcome" role="status" aria-busy=${!isCurrent}>${outcome()}</p>
      ${problem ? html`${alarm(problem)}<div class="buttons"><button @click=${edited}>Try again</button></div>` : nothing}
      ${preview ? html`<ul class="tune-changes">
        ${preview.changes.map(([text, isLooser]) => html`<li><b class=${isLooser ? "review" : "pass"}>${isLooser ? "Looser" : "Stricter"}:</b> ${text}.</li>`)}
        ${preview.notes.map((note) => html`<li class="dim">${note}</li>`)}</ul>` : nothing}
      ${saving.problem ? alarm(saving.problem) : nothing}
      <div class="buttons">
        <button ?disabled=${!isNew && !problem} @click=${reset}>Undo all changes</button>
        <button class=${models.state?.cannot_sign && isNew ? "primary" : ""} ?disabled=${!isNew || saving.busy}
          @click=${single(() => saving.run(async () => save(await post("tune/file", body, WAIT_SECONDS))))}>Download the model</button>
      </div>`;
    const ordered = [...subject.pictures.filter(isChanged), ...subject.pictures.filter((picture) => !isChanged(picture))];
    return html`${opening.problem ? alarm(opening.problem) : nothing}<div class="tune">
      ${panel("tune-rule", "Pass rule", rule, html`<span class="dim">${subject.name}</span>`)}
      ${panel("tune-picture", shown ? `Picture no. ${count(shown.seq)}` : "Picture", stage())}
      ${panel("tune-kept", "Kept pictures", html`
        <div class="tune-thumbnails" aria-busy=${!isCurrent}>${ordered.map(thumbnail)}</div>
        <p class="dim">Those that would change come first. A station keeps few of the pictures that pass, so on the line a stricter rule stops more than it does here.</p>`,
        html`<button ?disabled=${opening.busy} @click=${open}>Fetch the latest</button>`)}
      ${models.view(offer)}
    </div>`;
  };
}

export function tune(query, redraw, signal) {
  let name = query.get("station"), view;
  const choose = (station) => (location.hash = address("#tune", { station }));
  return ({ stations }) => {
    if (!name && stations.length === 1) name = stations[0].name;
    if (name) view ??= tuning(name, () => queueMicrotask(redraw), signal);
    return html`
      <div class="title"><h1>Tune</h1>${stations.length ? stationChoice(stations, name, choose, name ? null : "Choose a station") : nothing}</div>
      ${view?.() ?? html`<div class="empty"><h2>${stations.length ? "Choose a station" : "No station yet"}</h2>
        <p>Change what its model lets pass, and see the effect on its kept pictures before anything changes on the line.</p></div>`}`;
  };
}
