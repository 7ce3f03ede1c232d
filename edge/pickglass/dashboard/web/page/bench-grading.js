// One specimen beside the unrubbed piece. One key takes its picture, and the next gives its grade.
import { html, nothing } from "./vendor/lit-html.js";
import { address } from "./api.js";
import { rubsText } from "./bench-common.js";
import { alarm, badge, single } from "./elements.js";
import { frameText, GRADES, gradeText, moment } from "./wording.js";

const EXTRAS = { f: "fuzzing", m: "matting" };
const UNRUBBED_GRADE = 5;
const MOST_MB = 16;

export const placeText = ({ specimen, rubs }) =>
  (!specimen ? "The unrubbed piece" : rubs ? `Specimen ${specimen} at ${rubsText(rubs)} rubs` : `Specimen ${specimen}, unrubbed`);

const bandText = ([low, high]) => (low === high ? `${gradeText(low)} only` : `${gradeText(low)} to ${gradeText(high)}`);

// `host` has the job screen's requests and moves. Returns a function from (job, cell, station) to the content.
export function grading(number, redraw, signal, host) {
  const { changes } = host;
  const loaded = new Map(); // of each picture's id, whether it could be shown
  let job, cell, station, draft = {};

  // What the grader has chosen but not yet saved. It belongs to one cell, and its `byEye` to one picture.
  function bind() {
    const key = `${cell.specimen} ${cell.rubs}`;
    if (draft.key !== key) draft = { key, fuzzing: null, matting: null, files: [] };
    if (draft.revision !== cell.revision) Object.assign(draft, { revision: cell.revision, frame: 0, byEye: null, asking: null });
  }

  const keyOf = (grade) => Object.keys(job.grade_keys).find((key) => job.grade_keys[key] === grade);
  const isPush = () => station?.camera_kind === "push";
  const at = () => ({ specimen: cell.specimen, rubs: cell.rubs, seen: cell.revision });
  const extras = () => {
    const { fuzzing, matting } = cell.assessment ?? draft;
    return { fuzzing, matting };
  };
  const isShown = () => !cell.picture?.frames || loaded.get(cell.picture.id);
  const needsPicture = () => !cell.assessment && !draft.byEye && (!cell.picture || cell.picture.refusal);
  // A key counts only for a picture that is on the screen.
  const canGrade = () => !changes.busy && !host.isHeld() && !needsPicture() && (draft.byEye === "specimen" || cell.assessment || isShown());

  // The grade that Enter gives: never one that the station is not sure of.
  function offered() {
    if (cell.assessment || needsPicture()) return null;
    if (!cell.rubs) return UNRUBBED_GRADE;
    const suggestion = draft.byEye ? null : cell.picture.suggestion;
    return suggestion && !suggestion.doubt ? suggestion.grade : null;
  }

  function set(values) {
    Object.assign(draft, values);
    redraw();
  }

  function grade(pilling) {
    if (!canGrade()) return;
    host.post("grade", { ...at(), grades: { pilling, ...extras(), without_picture: draft.byEye === "specimen" } }, host.advance);
  }

  function gradeExtra(kind, value) {
    set({ asking: null });
    if (host.isHeld()) return;
    if (cell.assessment) host.post("grade", { ...at(), grades: { pilling: cell.assessment.pilling, ...extras(), [kind]: value } });
    else set({ [kind]: value });
  }

  function take() {
    if (cell.assessment || changes.busy || host.isHeld()) return;
    if (isPush()) document.querySelector(".bench-files").click();
    else host.upload(at(), new Blob());
  }

  // A phone's camera gives one picture at a time, so they are gathered until the specimen has all its views.
  function handIn(given) {
    if (!given.length || cell.assessment || changes.busy) return;
    const files = [...draft.files, ...given];
    const isTooMuch = files.reduce((sum, file) => sum + file.size, 0) > MOST_MB * 1e6;
    changes.problem = !isPush() ? "This job's station takes its own pictures."
      : isTooMuch ? `One specimen's pictures may have ${MOST_MB} MB in all. Set the camera to a smaller size.` : null;
    const isShort = !changes.problem && files.length < job.terms.views;
    set({ files: isShort ? files : [] });
    if (changes.problem || isShort) return;
    const particulars = files.map(({ name, size }) => [name.slice(-100), size]);
    host.upload({ ...at(), files: JSON.stringify(particulars) }, new Blob(files));
  }

  function turn() {
    if (cell.picture?.frames) set({ frame: (draft.frame + 1) % cell.picture.frames });
  }

  function pressed(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target.matches("input[name=person]") && event.key === "Enter") return event.target.blur();
    const key = event.key.toLowerCase();
    if (event.target.matches("input, select, textarea")) return;
    if (["enter", " "].includes(key) && event.target.matches("button, a, summary")) return;
    if (!cell) return key === "arrowleft" ? host.step(-1) : undefined;
    // The digits are also known by their place, since some keyboards have them only with Shift.
    const chosen = job.grade_keys[event.code.match(/^Digit(\d)$/)?.[1] ?? key];
    const actions = {
      " ": take,
      enter: () => offered() && grade(offered()),
      arrowleft: () => host.step(-1),
      arrowright: () => host.step(1),
      v: turn,
      escape: () => set(draft.asking ? { asking: null } : { byEye: null }),
      ...(draft.asking && { backspace: () => gradeExtra(draft.asking, null) }),
      ...(cell.rubs && EXTRAS[key] && { [key]: () => set({ asking: EXTRAS[key] }) }),
    };
    const action = chosen && cell.rubs ? () => (draft.asking ? gradeExtra(draft.asking, chosen) : grade(chosen)) : actions[key];
    if (!action) return;
    event.preventDefault();
    if (!event.repeat) action();
  }

  function dropped(event) {
    event.preventDefault(); // Otherwise the browser would leave the page for the file.
    if (cell && event.type !== "dragover") handIn([...event.dataTransfer.files]);
  }

  document.activeElement?.blur();
  addEventListener("keydown", pressed, { signal });
  for (const type of ["dragover", "drop"]) addEventListener(type, dropped, { signal });

  // The button gives up the focus, so that Space and Enter stay the specimen's keys.
  const press = (action) => single((event) => {
    event.currentTarget.blur();
    action();
  });
  const button = (text, action, { key, primary, enabled = !changes.busy } = {}) => html`
    <button class=${primary ? "primary" : ""} ?disabled=${!enabled} @click=${press(action)}>${key ? html`<kbd>${key}</kbd>` : nothing}${text}</button>`;

  function pane(picture, caption, absent) {
    if (!picture?.frames) return html`<figure class="card"><div class="picture absent" data-absent=${absent}></div><figcaption>${caption}</figcaption></figure>`;
    const source = (original) => address("api/bench/picture", { job: number, id: picture.id, frame: draft.frame % picture.frames, original });
    const mark = ({ type, target }) => {
      const own = target.src;
      loaded.set(new URL(own).searchParams.get("id"), type === "load");
      if (type === "error") setTimeout(() => target.isConnected && target.src === own && (target.src = own), 2000);
      redraw();
    };
    return html`<figure class="card">
      <a class="picture ${loaded.get(picture.id) ? "" : "absent"}" href=${source(1)} target="_blank" tabindex="-1" data-absent="Loading the picture">
        <img src=${source()} alt=${caption} @load=${mark} @error=${mark}>
      </a>
      <figcaption>${caption}</figcaption>
    </figure>`;
  }

  function pictures() {
    const unrubbed = job.cells.find((each) => !each.rubs && [0, cell.specimen].includes(each.specimen));
    const { frames = 0, lamps = 1 } = cell.picture ?? {};
    return html`<div class="bench-pictures">
      ${cell.rubs ? pane(unrubbed.picture?.refusal && !unrubbed.assessment ? null : unrubbed.picture, "Unrubbed", "No picture of the unrubbed piece") : nothing}
      ${pane(draft.byEye === "specimen" ? null : cell.picture, placeText(cell), isPush() && !cell.assessment ? "Drop its picture here" : "No picture")}
      ${frames > 1 ? html`<div class="buttons"><kbd>V</kbd>${Array.from({ length: frames }, (_, frame) => html`
        <button aria-pressed=${frame === draft.frame} @click=${press(() => set({ frame }))}>${frameText(frame, frames, lamps)}</button>`)}</div>` : nothing}
    </div>`;
  }

  function said() {
    const { assessment, picture } = cell;
    const { suggestion, refusal, ungraded } = picture ?? {};
    const band = suggestion && html`<span class="dim">Band ${bandText(suggestion.band)}</span>`;
    if (assessment) {
      const guess = assessment.basis !== "accepted" && assessment.suggestion && `: the station said ${gradeText(assessment.suggestion.grade)}`;
      return html`<p class="said"><strong>${cell.rubs ? `Grade ${gradeText(assessment.pilling)}` : "Confirmed"}</strong></p>
        <p class="reason">${cell.rubs ? `${assessment.basis}${guess || ""}. ` : ""}<span class="dim">${assessment.by}, ${moment(assessment.time)}</span></p>`;
    }
    if (draft.byEye) return html`<p>${draft.byEye === "specimen" ? "The report will say that this grade has no picture." : "The report will say that the picture was refused."}</p>`;
    if (refusal) return html`<p class="said">${badge("invalid")}</p><p class="reason">${refusal}</p>`;
    if (!picture) return html`<p>${request()}</p>`;
    if (!cell.rubs) return html`<p>Each specimen will be shown beside this picture. Is it sharp, flat and well lit?</p>`;
    if (ungraded) return html`<p>${ungraded} Grade it by eye.</p>`;
    if (!suggestion.doubt) return html`<p class="said"><strong>Grade ${gradeText(suggestion.grade)}</strong>${band}</p>`;
    return html`<p class="said"><span class="review bench-unsure">Not sure</span>${band}</p>
      <p class="reason">${suggestion.doubt}. <span class="dim">Its best guess is ${gradeText(suggestion.grade)}. Grade it by eye.</span></p>`;
  }

  function request() {
    const rub = cell.rubs && cell.specimen === 1 ? `Rub the specimens up to ${rubsText(cell.rubs)} rubs. ` : "";
    const what = cell.specimen ? `specimen ${cell.specimen}` : "an unrubbed piece of the cloth";
    const view = job.terms.views > 1 ? `: picture ${draft.files.length + 1} of ${job.terms.views}` : "";
    return rub + (isPush() ? `Photograph ${what}, lit from one side${view}.` : `Lay ${what} flat under the camera.`);
  }

  function takeButtons(primary) {
    const text = changes.busy && primary ? "Waiting for the picture" : cell.picture ? "Retake" : "Take the picture";
    if (!isPush()) return button(text, take, { key: "Space", primary });
    const chosen = ({ target }) => {
      handIn([...target.files]);
      target.value = "";
    };
    return html`
      <input class="bench-files" type="file" accept="image/*" multiple hidden @change=${chosen}>
      <input class="bench-camera" type="file" accept="image/*" capture="environment" hidden @change=${chosen}>
      <span class="bench-touch">${button(text, () => document.querySelector(".bench-camera").click(), { primary })}</span>
      ${button(changes.busy && primary ? text : cell.picture ? "Choose another" : "Choose a picture", take, { key: "Space", primary })}`;
  }

  function extraChoice([key, kind]) {
    const choose = ({ target }) => {
      target.blur();
      const value = Number(target.value) || null;
      target.value = extras()[kind] ?? ""; // It shows the new grade only once that is taken.
      gradeExtra(kind, value);
    };
    return html`<label class="bench-extra ${draft.asking === kind ? "bench-asking" : ""}"><kbd>${key}</kbd><span>${kind}</span>
      <select ?disabled=${changes.busy} @change=${choose}>${[null, ...GRADES].map((each) => html`
        <option value=${each ?? ""} .selected=${each === extras()[kind]}>${each ? gradeText(each) : "–"}</option>`)}</select></label>`;
  }

  function controls() {
    if (needsPicture()) {
      return html`<div class="bench-main">${takeButtons(true)}</div>
        ${isPush() ? html`<small>JPEG or PNG, up to ${MOST_MB} MB. You can also drop it on this page.</small>` : nothing}
        <div class="buttons">
          ${cell.picture?.frames ? button("The picture is good: use it", () => set({ byEye: "picture" })) : nothing}
          ${cell.rubs ? button("Grade without a picture", () => set({ byEye: "specimen" })) : nothing}
        </div>`;
    }
    const sure = offered();
    const title = draft.asking ? `Press a grade for ${draft.asking}` : cell.assessment ? "Correct the pilling to" : sure ? "Or override it with" : "Pilling grade";
    const choose = (each) => (draft.asking ? gradeExtra(draft.asking, each) : grade(each));
    return html`
      ${cell.rubs ? html`<div class="bench-extras">${Object.entries(EXTRAS).map(extraChoice)}</div>` : nothing}
      ${sure ? html`<div class="bench-main">${button(cell.rubs ? `Accept ${gradeText(sure)}` : "Use this picture", () => grade(sure), { key: "Enter", primary: true, enabled: canGrade() })}</div>` : nothing}
      ${cell.rubs ? html`<h3>${title}</h3><div class="grade-scale">${GRADES.map((each) =>
        button(gradeText(each), () => choose(each), { key: each % 1 ? keyOf(each) : null, enabled: canGrade() }))}</div>` : nothing}`;
  }

  return (shownJob, shownCell, shownStation) => {
    [job, cell, station] = [shownJob, shownCell, shownStation];
    if (!cell) return nothing;
    bind();
    const saved = host.saved();
    const other = cell.assessment ? button("Withdraw", () => host.post("withdraw", at())) : needsPicture() ? nothing : takeButtons(false);
    return html`<div class="bench-work" aria-busy=${changes.busy || !isShown()}>
      <h2 aria-live="polite">${placeText(cell)}</h2>
      ${pictures()}
      <section class="card panel">
        ${changes.problem ? alarm(changes.problem) : nothing}
        ${said()}
        ${cell.picture?.warning && !cell.assessment ? html`<p class="reason review bench-unsure">${cell.picture.warning}</p>` : nothing}
        ${controls()}
        <small class="bench-saved" role="status">${saved?.assessment && saved.rubs ? `Saved: ${placeText(saved).toLowerCase()}, grade ${gradeText(saved.assessment.pilling)}` : nothing}</small>
        <div class="bench-steps">
          ${button("Back", () => host.step(-1), { key: "←", enabled: cell !== job.cells[0] })}${other}
          ${button(cell.assessment ? "Next" : "Skip", () => host.step(1), { key: "→", enabled: cell !== job.cells.at(-1) })}
        </div>
      </section>
    </div>`;
  };
}
