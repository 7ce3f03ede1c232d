import { html, nothing } from "./vendor/lit-html.js";
import { address, get, post, Refusal, repeat, worker } from "./api.js";
import { changeLog } from "./change-log.js";
import { alarm, badge, figure, hash, panel } from "./elements.js";
import { figures, invitation, isStill, isUntaught, notices, verdictAndPicture } from "./tile.js";
import { answer, count, number, percent, when, words } from "./wording.js";
import "./trend.js";

// How many results the page covers: milliseconds between two readings of them.
const WINDOWS = { 200: 700, 2000: 2000, 20000: 10000 };
const VERDICTS = ["pass", "review", "fail", "invalid"];
const GALLERY_PAUSE = 5000;
// The gate's readings that a line engineer can act on. The others are a click away.
const READINGS = { brightness: "Brightness", sharpness: "Sharpness", clipped: "Glare", streak: "Streaking" };

const none = (text) => html`<p class="dim">${text}</p>`;

const trend = (trend) =>
  panel("trend", `${trend.name} trend`, html`<pg-trend role="img" aria-label="${trend.name} of the latest results" .trend=${trend}></pg-trend>`,
    html`<p class="legend"><span class="mean">Running mean</span>
      ${["fail", "review", "invalid"].map((verdict) =>
        (verdict === "invalid" ? trend.invalid.some(Boolean) : trend.verdict.includes(verdict)) ? html`<span class="mark ${verdict}">${verdict}</span>` : nothing)}
      ${trend.limit == null ? nothing : html`<span class="limit">Fails ${trend.fails} ${number(trend.limit)}</span>`}</p>`);

function distribution({ distribution: rows, verdicts }) {
  const most = Math.max(1, ...rows.map((row) => row.count));
  const total = Object.values(verdicts).reduce((sum, each) => sum + each, 0);
  const share = (row, verdict) => html`<i class=${verdict} .style=${`width: ${(100 * row.verdicts[verdict]) / most}%`}></i>`;
  return panel("distribution", "Distribution", html`
    <table class="bars">${rows.map((row) => html`<tr>
      <th>${row.name}</th><td><div>${Object.keys(row.verdicts).map((verdict) => share(row, verdict))}</div></td><td>${count(row.count)}</td>
    </tr>`)}</table>
    <div class="shares">${Object.entries(verdicts).map(([verdict, n]) => html`<span title=${count(n)}>${badge(verdict)} ${percent(n, total)}</span>`)}</div>`);
}

function health({ health: readings }) {
  const table = (rows) => html`<table class="rows">
    <tr><th></th><th>Now</th><th>Median</th><th>Range</th></tr>
    ${rows.map(({ name, now, median, low, high }) => html`<tr>
      <th>${isMain({ name }) ? READINGS[name] : words(name)}</th><td><b>${number(now)}</b></td>
      <td>${number(median)}</td><td>${number(low)} – ${number(high)}</td></tr>`)}</table>`;
  const isMain = ({ name }) => Object.hasOwn(READINGS, name);
  const others = readings.filter((reading) => !isMain(reading));
  return panel("health", "Picture health", readings.length
    ? html`${table(readings.filter(isMain))}${others.length ? html`<details><summary>More readings</summary>${table(others)}</details>` : nothing}`
    : none("No readings yet."));
}

const shadow = ({ name, model, differed, compared }) =>
  html`${name} ${hash(model)} differs on ${count(differed)} of ${count(compared)}`;

const model = (detail) => panel("model", "Model and changes", html`
  <dl class="facts">
    ${figure("Model", detail.model ? html`${detail.facts.name} ${hash(detail.model)}` : "–")}${figure("Task", detail.task || "–")}
    ${detail.facts.article ? figure("Taught for", detail.facts.article) : nothing}
    ${detail.shadow ? figure("In shadow", shadow(detail.shadow)) : nothing}
  </dl>
  ${detail.changes.length ? changeLog(detail.changes) : none("No change logged.")}`);

// Those of the latest rejects that have no picture.
const unkept = (results) => html`<p class="dim unkept">No picture was kept of ${results.length === 1 ? "one recent result:" : `${results.length} recent results. The last:`}
  no. ${count(results[0].seq)}, ${when(results[0].time)}, ${[...new Set([results[0].verdict, results[0].cause])].join(", ")}.</p>`;

const gallery = (station, results, others) => panel("gallery", "Did not pass", html`
  ${others.length ? unkept(others) : results.length ? nothing : none("Every result held here passed.")}
  <div>${results.map((result) => html`<a href=${address("#review", { station, id: result.id })} title=${result.reason ?? ""}>
    ${result.thumbnail ?? html`<div class="picture absent" data-absent=${result.absent ?? "…"}></div>`}
    <p>${badge(result.verdict)}<span>${answer(result)}</span></p>
    <p class="dim">No. ${count(result.seq)} · ${when(result.time)}${result.camera ? ` · camera ${result.camera}` : ""}</p></a>`)}</div>`,
  html`<a class="button" href=${address("#review", { station })}>Review</a>`);

// One at a time: a browser has few connections, and a slow station must not take those that the tiles need.
async function thumbnail({ id, seq }) {
  const image = Object.assign(new Image(), { src: address("api/picture", { id }), alt: `Picture ${seq}` });
  return image.decode().then(() => html`<div class="picture">${image}</div>`, () => null);
}

function notes({ missing, lost, backlog, clock_synced, context }, { cameras }) {
  const notes = [
    cameras.length > 1 && `Cameras: ${cameras.join(", ")}`,
    Object.entries(context).map(([key, value]) => `${key} ${value}`).join(" · "),
    !clock_synced && "The station's clock is not synchronised: its times may be wrong.",
    backlog > 10 && `${count(backlog)} results wait at the station.`,
    missing > 0 && `${count(missing)} results are not here yet: they are fetched from the station's journal.`,
    lost > 0 && `${count(lost)} results had left the station's journal before they could be fetched.`,
  ].filter(Boolean);
  return notes.length ? html`<p class="dim notes">${notes.map((note) => html`<span>${note}</span>`)}</p>` : nothing;
}

// The parts that went along a belt: in all, and of the present lot.
const belt = (totals) => panel("belt", "Parts counted", html`<div>${totals.map(({ lot, parts, since, verdicts }) => html`<div>
  <p><b>${lot == null ? "All" : `Lot ${lot}`}</b> <span class="dim">since ${when(since)}</span></p>
  <dl class="facts">${figure("Parts", count(parts))}${VERDICTS.map((verdict) => figure(badge(verdict), count(verdicts[verdict] ?? 0)))}</dl>
</div>`)}</div>`);

const welcome = (station) => panel("welcome", "It has no model yet", html`
  <p>Show it some pictures and say what they are. It judges nothing, and passes nothing, until it has been taught.</p>${invitation(station)}`);

export function station(query, redraw, signal) {
  const name = query.get("station");
  const last = Object.hasOwn(WINDOWS, query.get("last")) ? query.get("last") : "200";
  let detail, refusal, rejects = [];

  repeat(async () => {
    try {
      [detail, refusal] = [await get("station", { station: name, last }), null];
    } catch (error) {
      refusal = error instanceof Refusal ? error.message : null; // A lost server has its own notice.
    }
    if (detail && !rejects.length) rejects = detail.gallery;
    redraw();
  }, WINDOWS[last], signal);

  // The gallery stands still for a while, and under the pointer, so that a picture can be seen and chosen.
  // The station draws each picture, so a slow one gets a longer rest.
  let due = 0;
  repeat(async () => {
    if (!rejects.length || performance.now() < due) return;
    const [begun, fresh] = [performance.now(), due ? detail.gallery : rejects];
    for (const result of fresh) {
      result.thumbnail ??= rejects.find(({ id }) => id === result.id)?.thumbnail;
      if (!signal.aborted) result.thumbnail ??= await thumbnail(result);
      if (!result.thumbnail) result.absent = "Not available";
    }
    if (!document.querySelector(".gallery a:hover")) rejects = fresh;
    due = performance.now() + GALLERY_PAUSE + 3 * (performance.now() - begun);
  }, 200, signal);

  const hiding = worker(redraw);
  const hide = () => hiding.run(async () => {
    await post("hide", { station: name });
    location.hash = "#overview";
  });

  const windows = Object.keys(WINDOWS).map((size) =>
    html`<a href=${address("#station", { station: name, last: size })} aria-current=${size === last}>${count(+size)}</a>`);

  return ({ stations }) => {
    if (!detail) return refusal ? alarm(refusal) : nothing;
    // A hidden station is not in the fleet, and is never live.
    const now = stations.find((each) => each.name === name) ?? { ...detail.tile, live: false, state: "hidden" };
    const untaught = isUntaught(now);
    return html`
      <div class="title">
        <h1>${name} <span class="state">${untaught ? "ready" : words(now.state)}</span></h1>
        <div class="actions">
          ${untaught ? nothing : html`<span class="dim">Last</span><nav class="choice" aria-label="Results shown">${windows}</nav>`}
          ${now.camera_kind === "push" ? html`<a class="button" href=${address("#setup", { station: name })}>Judge a photograph</a>` : nothing}
          <a class="button" href=${address("#export", { station: name })}>Export</a>
          ${now.live || now.state === "hidden" ? nothing : html`<button title="Until it is heard again. Its results stay." @click=${hide}>Hide station</button>`}
        </div>
      </div>
      ${[refusal, hiding.problem].filter(Boolean).map(alarm)}${notices(now)}${notes(detail, now)}
      <div class="station">
        <section class="card tile now ${isStill(now) ? "still" : ""}">${verdictAndPicture(now)}${untaught ? nothing : figures(now)}</section>
        ${untaught ? welcome(now) : html`
          ${trend(detail.trend)}${detail.totals.length ? belt(detail.totals) : nothing}
          ${distribution(detail)}${health(detail)}${model(detail)}${gallery(name, rejects, detail.unkept)}`}
      </div>`;
  };
}
