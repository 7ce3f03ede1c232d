// Set-up: where the pictures come from, a first picture with its verdict, and the way on to teaching.
import { html, nothing } from "./vendor/lit-html.js";
import { address, get, post, repeat, upload, worker } from "./api.js";
import { alarm, badge, panel, picture, single, success } from "./elements.js";
import { notices } from "./tile.js";
import { answer } from "./wording.js";

const PAUSE = 500;
const MOST_FILES = 100; // in one drop, and on the screen
const LONGEST_NAME = 200;
const PACES = {
  request: ["On request", "A bench: one picture each time you ask."],
  free: ["All the time", "A line: several pictures a second."],
};

const enlargeable = (source) => html`<a href=${source} target="_blank" title="Enlarge">${picture(source, "The picture", "No picture")}</a>`;

export function setup(query, redraw, left) {
  let known, found, draft, dragging = false, progress = null, refused = [];
  const judged = [];
  const [searching, choosing, judging] = [worker(redraw), worker(redraw), worker(redraw)];

  const search = (industrial) => searching.run(async () => (found = await post("setup/search", { industrial }, 45)));

  function edit() {
    const { camera, pace, revision } = known.local;
    draft = { camera: camera?.id, pace, revision };
    search(false);
  }

  // An answer that was on its way while the choice was made is out of date.
  function learn(local) {
    if (!(local?.revision < known.local?.revision)) known.local = local;
  }

  repeat(async () => {
    const latest = await get("setup");
    const isFirst = !known;
    known ??= latest;
    learn(latest.local);
    if (isFirst && known.local && !known.local.is_fixed && !known.local.camera) edit();
    redraw();
  }, PAUSE, left);

  const chosenId = () => draft.camera ?? found?.offers[0].id;

  function choose(event) {
    event.preventDefault();
    choosing.run(async () => {
      const wanted = { ...draft, camera: chosenId() };
      draft.revision = known.local.revision; // After a refusal, the person has been told of the other's choice.
      learn(await post("setup/choose", wanted));
      draft = null;
    });
  }

  // `files` holds a null for a picture from the station's own camera.
  function judge(station, files) {
    if (judging.busy) {
      if (files[0]) refused = [...refused, "The last photographs are still being judged. Drop these again afterwards."];
      return redraw();
    }
    refused = files.length > MOST_FILES ? [`Only the first ${MOST_FILES} of the ${files.length} files are judged.`] : [];
    judging.run(async () => {
      const wanted = files.slice(0, MOST_FILES);
      for (const [done, file] of wanted.entries()) {
        if (left.aborted) return;
        progress = file && `Judging ${done + 1} of ${wanted.length}…`;
        redraw();
        try {
          if (file?.size > known.most_bytes) throw new Error(`it has over ${known.most_bytes / 1e6} MB; save it smaller, or as JPEG`);
          if (file?.size === 0) throw new Error("it is empty, or a folder");
          const name = file && [...file.name].slice(-LONGEST_NAME).join("");
          judged.push(await upload("setup/judge", { station, name }, file ?? new Blob()));
          if (judged.length > MOST_FILES) judged[judged.length - MOST_FILES - 1] = null;
        } catch (error) {
          refused = [...refused, file ? `Not judged, ${file.name}: ${error.message}` : error.message];
        }
      }
      progress = null;
    });
  }

  const option = (group, checked, pick, name, detail) => html`<label class="setup-option">
    <input type="radio" name=${group} .checked=${checked} @change=${() => (pick(), redraw())}>
    <span><strong>${name}</strong><small>${detail}</small></span>
  </label>`;

  function choices(local) {
    if (!found) return searching.problem ? alarm(searching.problem) : html`<p class="dim" role="status">Looking for cameras…</p>`;
    const offer = ({ id, name, detail }) => option("camera", id === chosenId(), () => (draft.camera = id), name, detail);
    const pace = ([id, words]) => option("pace", id === draft.pace, () => (draft.pace = id), ...words);
    return html`<form class="setup-form" @submit=${choose}>
      ${found.offers.length === 1 ? html`<p class="dim">No camera was found. Plug one in and search again, or begin with photographs.</p>` : nothing}
      <div class="setup-options" role="radiogroup" aria-label="Camera">${found.offers.map(offer)}</div>
      ${chosenId() === "push" ? nothing : html`<div class="setup-options" role="radiogroup" aria-label="When it inspects">${Object.entries(PACES).map(pace)}</div>`}
      ${[...found.problems, searching.problem, choosing.problem].filter(Boolean).map(alarm)}
      <div class="buttons">
        <button class="primary" ?disabled=${choosing.busy}>${chosenId() === "push" ? "Use photographs" : "Use this camera"}</button>
        ${local.camera ? html`<button type="button" @click=${() => ((draft = null), redraw())}>Keep ${local.camera.name}</button>` : nothing}
        <button type="button" ?disabled=${searching.busy} @click=${() => search(false)}>Search again</button>
        <button type="button" ?disabled=${searching.busy} @click=${() => search(true)}>Search for industrial cameras</button>
      </div>
    </form>`;
  }

  function source(local) {
    if (local.is_fixed) return html`<p>The station ${local.station} runs from <code>${local.file}</code>. To change its camera, edit that file and start again.</p>`;
    if (draft) return choices(local);
    const pace = local.camera?.id === "push" ? local.camera.detail : `${local.camera?.detail}. ${PACES[local.pace][0]}`;
    return html`<div class="actions">
        <p class="setup-chosen"><strong>${local.camera?.name}</strong><small>${pace}</small></p>
        <button @click=${single(edit)}>Change</button>
      </div>
      ${local.note ? success(local.note) : nothing}`;
  }

  function dropZone(name) {
    const drag = (over) => (event) => {
      event.preventDefault();
      dragging = over;
      if (event.type === "drop") judge(name, [...event.dataTransfer.files]);
      redraw();
    };
    const picked = (event) => {
      judge(name, [...event.target.files]);
      event.target.value = "";
    };
    return html`<label class="setup-drop ${dragging ? "over" : ""}" @dragover=${drag(true)} @dragleave=${drag(false)} @drop=${drag(false)}>
      <input type="file" accept="image/*" multiple @change=${picked}>
      <strong role="status">${progress ?? "Drop photographs here, or choose them"}</strong>
      <small>JPEG, PNG, WebP, BMP or TIFF. Up to ${MOST_FILES} at a time, of ${known.most_bytes / 1e6} MB each.</small>
    </label>`;
  }

  // Each result keeps its own element, so that no verdict is shown with the picture of another. The newest is put first.
  const verdict = (result, number) => result && html`<li class="card" .style=${`order: ${-number}`}>
    <p>${badge(result.verdict)} <strong>${answer(result)}</strong></p>
    ${result.kept ? enlargeable(address("api/setup/preview", { id: result.id })) : nothing}
    ${result.reason ? html`<p class="reason">${result.code === "no_model" ? "Not judged: there is no model yet." : result.reason}</p>` : nothing}
    <small>${result.source}</small>
  </li>`;

  function trial(station, isReady) {
    if (!isReady) return html`<p class="dim" role="status">Waiting for the station…</p>`;
    const take = html`<div class="buttons"><button ?disabled=${judging.busy} @click=${single(() => judge(station.name, [null]))}>Take a picture</button></div>`;
    return html`${station.camera_kind === "push" ? dropZone(station.name) : take}
      ${notices(station)}${refused.map(alarm)}
      ${judged.length ? html`<ul class="setup-results" aria-label="Verdicts" aria-live="polite">${judged.map(verdict)}</ul>` : nothing}`;
  }

  function onward({ name, model }) {
    const link = (place, title, text) => html`<a class="card" href=${address(place, { station: name })}><strong>${title}</strong><small>${text}</small></a>`;
    return html`<div class="setup-onward">
      ${link("#teach", model ? "Teach another model" : "Teach a model", "Show it your pilling grades, your good cloth or your parts.")}
      ${link("#bench", "Run a pilling test", "Grade specimens stage by stage. It needs no model.")}
      ${model ? link("#station", "Watch the station", "Its yield, its trend and its latest pictures.") : nothing}
    </div>`;
  }

  // A photograph that misses the zone would otherwise replace the page.
  for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault(), { signal: left });

  return ({ stations }) => {
    if (!known) return nothing;
    const name = query.get("station") ?? known.local?.station;
    const local = known.local?.station === name ? known.local : null;
    const station = stations.find((each) => each.name === name);
    if (!local && !station) {
      return html`<div class="empty"><h1>Nothing to set up</h1>
        <p>This dashboard only watches stations. <code>pickglass start</code> runs one with it.</p></div>`;
    }
    const hasCamera = !local || local.is_fixed || (local.camera && !draft);
    const isReady = station?.live && (!local || local.is_running);
    return html`<div class="setup">
      <div class="title"><h1>${local ? "Set-up" : name}</h1></div>
      ${local ? panel("", "Where do the pictures come from?", source(local)) : nothing}
      ${hasCamera && isReady && !station.model ? panel("", "Next", onward(station)) : nothing}
      ${hasCamera ? panel("", station?.model ? "Judge a picture" : "Try a picture", trial(station, isReady)) : nothing}
      ${hasCamera && isReady && station.model ? panel("", "Next", onward(station)) : nothing}
    </div>`;
  };
}
