// Adding pictures to a set: from the station's camera, from files and folders, and from the review queue.
import { html, nothing } from "./vendor/lit-html.js";
import { address, get, newToken, NoAnswer, post, repeat, worker } from "./api.js";
import { alarm, panel, single, success } from "./elements.js";
import { chosenFiles, droppedFiles, sendFiles, sorted, takeIn } from "./teach-files.js";
import { labelChoices, labelText, shortLabel, TASKS } from "./teach-words.js";
import { count, counted } from "./wording.js";

const REVIEWED_PAUSE = 10000;
const CAPTURE_SECONDS = 60;

const reviewedText = ({ pictures, withdrawn }) => [
  pictures && `Add ${counted(pictures, "reviewed picture")}`,
  withdrawn && `${pictures ? "take" : "Take"} out ${counted(withdrawn, "withdrawn review")}`,
].filter(Boolean).join(" and ");

export function adder(shared) {
  const { name, station, redraw, signal } = shared;
  const job = worker(redraw);
  let chosen = "", typed = "", group = "", reviewed = [], progress, outcome, again, isOver = false, wasTooSoon = false;
  const label = () => typed.trim() || chosen;

  const lookForReviewed = async () => { reviewed = await get("teach/reviewed", { set: name }); redraw(); };
  repeat(() => lookForReviewed().catch(() => {}), REVIEWED_PAUSE, signal); // The set's own refusal is shown elsewhere.

  const run = (work) => job.run(async () => {
    [outcome, again] = [null, null];
    try {
      outcome = await work();
    } finally {
      progress = null;
      await shared.refresh().catch(() => {});
    }
  });
  const show = (text, done, total) => { progress = { text, done, total }; redraw(); };

  async function imported(body, notes = []) {
    const { added, known, refused, removed, notes: more } = await takeIn({ set: name, ...body }, ({ total, left }) => show("Reading", total - left, total));
    const byLabel = Object.entries(added).map(([own, number]) => `${labelText(shared.set.task, own)} (${count(number)})`);
    const total = Object.values(added).reduce((sum, each) => sum + each, 0);
    const text = [
      total ? `Added ${counted(total, "picture")}: ${byLabel.slice(0, 9).join(", ")}${byLabel.length > 9 ? "…" : "."}` : "Nothing was added.",
      known && `${count(known)} ${known === 1 ? "was here already, and keeps its label" : "were here already, and keep their labels"}.`,
      removed && `Took out ${counted(removed, "picture")} whose review was withdrawn.`,
      refused && `${count(refused)} could not be added.`,
    ];
    return { text: text.filter(Boolean).join(" "), isWhole: !refused && !notes.length, notes: [...notes, ...more] };
  }

  function addFiles(finding) {
    wasTooSoon = job.busy;
    if (wasTooSoon) return redraw();
    const body = { batch: newToken(), label: label(), group: group.trim() };
    let files, notes, waiting;
    const work = async () => {
      if (!files) [files, notes] = sorted(await finding, shared.set.limits);
      waiting ??= new Set(files);
      const sent = () => show("Sending", files.length - waiting.size, files.length);
      try {
        sent();
        await sendFiles(body.batch, waiting, sent);
        return await imported(body, notes);
      } catch (error) {
        if (error instanceof NoAnswer) again = () => run(work);
        throw error;
      }
    };
    run(work);
  }

  const choose = (event) => {
    const files = chosenFiles(event.target);
    event.target.value = "";
    if (files.length) addFiles(files);
  };
  const browse = (event) => event.currentTarget.nextElementSibling.click();

  const capture = (camera) => single(() => run(async () => {
    const added = await post("teach/capture", { set: name, station, camera, label: label(), group: group.trim() }, CAPTURE_SECONDS);
    const text = added.label ? `Captured as ${labelText(shared.set.task, added.label)}.` : "Captured. Give it its label below.";
    return { text: added.is_changed ? text : "The camera gave a picture that is here already.", isWhole: added.is_changed, notes: [], key: added.key };
  }));

  const addReviewed = (id) => single(() => run(async () => {
    const done = await imported({ batch: newToken(), reviewed: id });
    await lookForReviewed();
    return done;
  }));

  // The whole window takes a drop, so that one beside the box does not make the browser leave the page.
  const dragging = (over) => (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    if (event.type === "drop" && shared.set) addFiles(droppedFiles(event.dataTransfer));
    if (isOver !== over) { isOver = over; redraw(); }
  };
  for (const [type, over] of [["dragover", true], ["dragleave", false], ["drop", false]]) addEventListener(type, dragging(over), { signal });
  addEventListener("beforeunload", (event) => { if (progress) event.preventDefault(); }, { signal });

  const labels = (set) => html`<div class="teach-labels" role="group" aria-label="The label of new pictures">
    <span class="dim">${set.task === "pilling" ? "Their grade" : "They show"}</span>
    ${[...labelChoices(set), ""].map((own) => html`<button aria-pressed=${own === label()}
      @click=${() => { [chosen, typed] = [own, ""]; redraw(); }}>${own ? shortLabel(set.task, own) : "Label later"}</button>`)}
    ${set.task === "pilling" ? nothing : html`<input maxlength=${set.limits.text} .value=${typed}
      aria-label=${set.task === "parts" ? "A new part's name" : "A new kind of defect"} placeholder=${set.task === "parts" ? "A new part's name" : "A new kind of defect"}
      @input=${(event) => { typed = event.target.value; redraw(); }}>`}
  </div>`;

  return () => {
    const { set, line } = shared;
    const cameras = !line?.has_camera ? [] : line.cameras.length ? line.cameras : [null];
    return panel(`teach-add ${isOver ? "teach-over" : ""}`, "1. Add pictures", html`
      ${labels(set)}
      <div class="buttons">
        ${cameras.map((camera) => html`<button class="primary" aria-disabled=${job.busy} @click=${capture(camera)}>Capture from ${camera ?? station}</button>`)}
        <button class=${cameras.length ? "" : "primary"} ?disabled=${job.busy} @click=${browse}>Choose pictures</button>
        <input type="file" name="pictures" hidden multiple accept="image/*,.tif,.tiff,.pgm,.ppm,.csv,.xlsx" @change=${choose}>
        <button ?disabled=${job.busy} @click=${browse}>Choose a folder</button>
        <input type="file" name="folder" hidden webkitdirectory @change=${choose}>
        <input class="teach-specimen" maxlength=${set.limits.text} .value=${group} @input=${(event) => { group = event.target.value; redraw(); }}
          aria-label="The specimen or roll that new pictures show" placeholder="Specimen or roll (optional)">
      </div>
      <p class="dim">You can also drop pictures or folders here. ${TASKS[set.task].folders}
        At most ${set.limits.file_bytes / 1e6} MB a file, and ${count(set.limits.files)} pictures in all.</p>
      ${reviewed.length ? html`<div class="buttons">${reviewed.map(({ id, station: from, article, ...numbers }) => html`
        <button ?disabled=${job.busy} @click=${addReviewed(id)}>${reviewedText(numbers)}${article ? ` of ${article}` : ""} from ${from}</button>`)}</div>` : nothing}
      ${progress ? html`<label role="status">${progress.text} ${count(progress.done)} of ${count(progress.total)}
        <progress max=${progress.total} value=${progress.done}></progress></label>` : nothing}
      ${job.problem && !job.busy ? alarm(job.problem) : nothing}
      ${wasTooSoon ? alarm("The last files that you dropped were not added, since others were on their way. Drop them again.") : nothing}
      ${again ? html`<div class="buttons"><button @click=${again}>Try again</button></div>` : nothing}
      ${outcome ? html`<div class="teach-outcome">
        ${outcome.key ? html`<img alt="The captured picture" src=${address("api/teach/picture", { set: name, key: outcome.key })}>` : nothing}
        ${(outcome.isWhole ? success : alarm)(outcome.text)}</div>` : nothing}
      ${outcome?.notes.length ? html`<ul class="teach-list dim">${outcome.notes.map((note) => html`<li>${note}</li>`)}</ul>` : nothing}`);
  };
}
