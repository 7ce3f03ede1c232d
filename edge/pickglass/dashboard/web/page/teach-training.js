// The rules that a new model is to have, what is still missing, and the training itself.
import { html, nothing } from "./vendor/lit-html.js";
import { post, worker } from "./api.js";
import { alarm, field, panel, single } from "./elements.js";
import { labelsIn } from "./teach-words.js";
import { count, duration, GRADES, gradeText, kitText } from "./wording.js";

const DEFAULTS = { pilling: { pass_grade: 3.5 }, defects: { false_alarms: 0.01 }, parts: {} };
const STAGES = { "cross-validating": "Testing on specimens that it has not seen", "picture limits": "Learning what a sound picture looks like" };

// As `--expect` writes it: nothing for any part, a name, or a kit such as nut=4,washer=4.
const kitOf = (expect) => new Map([...(expect ?? "").matchAll(/(.+?)=(\d+)(?:,|$)/g)].map(([, part, number]) => [part, Number(number)]));

export function trainer(shared) {
  const { name, station, redraw } = shared;
  const job = worker(redraw);
  // What was typed here, and whether the station's rules are kept. It outlasts a reload, as the training does.
  const storageKey = JSON.stringify(["pickglass-rules", name, station]);
  const draft = JSON.parse(sessionStorage.getItem(storageKey)) ?? { keeps: true, rules: {} };
  const remember = (change) => (event) => {
    change(event.target);
    sessionStorage.setItem(storageKey, JSON.stringify(draft));
    redraw();
  };
  const setting = (field, read) => remember((input) => { draft.rules[field] = read(input.value); });

  const base = () => (draft.keeps && shared.line?.base) || null;
  const rules = () => ({ ...DEFAULTS[shared.set.task], ...(base() ?? shared.set.training.result)?.rules, ...draft.rules });
  const statedScale = () => shared.set.pictures.find(({ label, mm_per_px }) => label && mm_per_px)?.mm_per_px;

  // Once the station has a rule that was typed here, it must not undo what someone sets there later.
  function forgetWhatIsLive() {
    const { result } = shared.set.training;
    if (!result || shared.line?.base?.model !== result.model || draft.settled === result.model) return;
    for (const [field, value] of Object.entries(draft.rules)) if (value === (result.rules[field] ?? null)) delete draft.rules[field];
    Object.assign(draft, { keeps: true, settled: result.model });
    sessionStorage.setItem(storageKey, JSON.stringify(draft));
  }

  function train(event) {
    event.preventDefault();
    job.run(async () => {
      // With a model to keep from, only changes are sent: it has rules that no field shows.
      const given = { ...(base() ? draft.rules : rules()) };
      if (statedScale()) delete given.mm_per_px;
      if (given.expect === "") throw new Error("The kit is empty. Give the number of at least one part.");
      await post("teach/train", { set: name, station: station ?? "", like: base()?.model ?? null, rules: given }, 180);
      await shared.refresh();
      document.querySelector(".teach-train")?.scrollIntoView({ block: "nearest" });
    });
  }
  const cancel = (run) => single(() => job.run(async () => {
    await post("teach/cancel", { set: name, run });
    await shared.refresh();
  }));

  const passGrade = ({ pass_grade }) => field("Lowest passing grade", html`<select @change=${setting("pass_grade", Number)}>
    ${[...new Set([...GRADES.slice(1), pass_grade])].sort().map((grade) =>
      html`<option value=${grade} .selected=${grade === pass_grade}>${gradeText(grade)}</option>`)}</select>`);

  // Numbers are read when the field is left, so that a redraw does not rewrite "0.0" while it is being typed.
  const falseAlarms = ({ false_alarms }) => field("False alarms allowed, %", html`
    <input type="number" required min="0.0000001" max="50" step="any" .value=${`${Number((100 * false_alarms).toPrecision(6))}`}
      @change=${setting("false_alarms", (text) => Number((text / 100).toPrecision(6)))}>`);

  function expected({ expect }) {
    const parts = labelsIn(shared.set);
    const kit = parts.includes(expect) ? new Map() : kitOf(expect);
    const isKit = kit.size > 0 || expect === "";
    const choices = [[null, "Any of these parts"], ...[...new Set([...parts, ...(expect && !isKit ? [expect] : [])])].map((part) => [part, `Only ${part}`]), ["", "A kit of several"]];
    return html`${field("What passes", html`<select @change=${setting("expect", (place) => choices[place][0])}>
        ${choices.map(([value, text], place) => html`<option value=${place} .selected=${value === (isKit ? "" : expect ?? null)}>${text}</option>`)}</select>`)}
      ${isKit ? [...new Set([...parts, ...kit.keys()])].map((part) => field(`How many of ${part}`, html`
        <input type="number" min="0" max="999" .value=${`${kit.get(part) ?? 0}`}
          @change=${setting("expect", (text) => kitText(new Map(kit).set(part, Number(text))))}>`)) : nothing}`;
  }

  const common = ({ article, mm_per_px }) => html`
    ${field("Article (optional)", html`<input maxlength="200" .value=${article ?? ""} @change=${setting("article", (text) => text.trim() || null)}>`)}
    ${field(statedScale() ? "mm per pixel (measured)" : "mm per pixel (optional)", html`
      <input type="number" min="0.0001" max="1000" step="any" ?disabled=${Boolean(statedScale())} .value=${`${statedScale() ?? mm_per_px ?? ""}`}
        @change=${setting("mm_per_px", (text) => Number(text) || null)}>`)}`;

  function progress({ run, seconds, stage }) {
    const text = stage ? STAGES[stage.name] ?? stage.name : "Starting";
    return html`<label class="teach-stage" role="status"><span class="reason">${text}${stage?.total > 1 ? `: ${count(stage.done)} of ${count(stage.total)}` : ""}</span>
        ${stage && stage.done < stage.total ? html`<progress max=${stage.total} value=${stage.done}></progress>` : html`<progress></progress>`}</label>
      <div class="title"><span class="dim">${duration(seconds)} so far. You may leave this page.</span>
        <button ?disabled=${job.busy} @click=${cancel(run)}>Cancel</button></div>`;
  }

  const list = (kind, lines) => lines.length ? html`<ul class="teach-list ${kind}">${lines.map((line) => html`<li class="reason">${line}</li>`)}</ul>` : nothing;

  return () => {
    const { set: { task, missing, advice, training: { running, failure, result } }, line } = shared;
    const problem = job.problem ? alarm(job.problem) : nothing;
    if (running) return panel("teach-train", "3. Training…", html`${progress(running)}${problem}`);
    forgetWhatIsLive();
    const now = rules();
    return panel("teach-train", "3. Train", html`<form @submit=${train}>
      ${line?.base ? html`<label class="check"><input type="checkbox" .checked=${draft.keeps} @change=${remember((box) => { draft.keeps = box.checked; })}>
        <span>Keep the rules of ${line.base.name}<br><small>It ${line.base.rule}. What you change below comes first.</small></span></label>` : nothing}
      ${line?.problem ? alarm(`The station's rules cannot be kept just now, since ${line.problem}.`) : nothing}
      <div class="fields">${{ pilling: passGrade, defects: falseAlarms, parts: expected }[task](now)}${common(now)}</div>
      ${missing.length ? html`<div><b>Before it can train</b>${list("teach-missing", missing)}</div>` : nothing}
      ${list("dim", advice)}
      ${job.problem ? problem : failure ? alarm(`Training failed: ${failure}.`) : nothing}
      <button class=${result ? "" : "primary"} ?disabled=${job.busy || missing.length > 0 || Boolean(station && !line)}>${result ? "Train again" : "Train"}</button>
    </form>`);
  };
}
