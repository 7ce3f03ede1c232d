// The form for a job's details, new or being corrected.
import { html, nothing } from "./vendor/lit-html.js";
import { rubsText } from "./bench-common.js";
import { personField } from "./person.js";
import { GRADES, gradeText } from "./wording.js";

const USUAL = { grade: 3.5, rubs: 2000 }; // the requirement that a first job is offered
const LONGEST_LINE = 100;

// Reads "125, 500, 1,000" and "125 500 1000" alike, and "125,500,1000". Null if it is no list of rub counts.
function readStages(text) {
  const words = text.trim().split(/[,;]?\s+|[;/]/).filter(Boolean);
  // A separator of thousands stands before exactly three digits, and only a number below 100,000 is taken to have one.
  const numbers = words.flatMap((word) => (/^\d{1,2}[,.']\d{3}$/.test(word) ? [word.replace(/\D/, "")] : word.split(",").filter(Boolean)));
  if (!numbers.length || !numbers.every((each) => /^[1-9]\d*$/.test(each))) return null;
  return [...new Set(numbers.map(Number))].sort((a, b) => a - b);
}

// Returns a function from (stations, what to do with the terms, the form's buttons) to the form.
export function termsForm(first, redraw, isNew) {
  const required = first.requirement ?? (isNew && !first.station ? USUAL : { grade: "", rubs: USUAL.rubs });
  const draft = { ...first, stages: first.stages.join(", "), grade: required.grade, rubs: required.rubs };

  const note = ({ target }) => {
    draft[target.name] = target.type === "checkbox" ? target.checked : target.value;
    if (target.name === "stages") target.setCustomValidity(readStages(target.value) ? "" : "List the rub counts, as in 125, 500, 1000.");
    redraw();
  };
  const text = (name, label, { hint = "", needed = false } = {}) => html`<label class="field">${label}
    <input name=${name} value=${first[name]} placeholder=${hint} maxlength=${LONGEST_LINE} ?required=${needed} @input=${note}></label>`;
  const whole = (name, label, most) => html`<label class="field">${label}
    <input name=${name} type="number" min="1" max=${most} required value=${first[name]} @input=${note}></label>`;
  const choice = (name, label, chosen, options) => html`<label class="field">${label}
    <select name=${name} @change=${note}>${options.map(([value, words]) => html`
      <option value=${value} .selected=${`${value}` === `${chosen}`}>${words}</option>`)}</select></label>`;

  return (stations, save, buttons) => {
    const stages = readStages(draft.stages) ?? [];
    // If its stage is taken away, the requirement is not moved to another unseen.
    const rubs = stages.includes(Number(draft.rubs)) ? Number(draft.rubs) : "";
    const likeliest = stations.find((each) => each.live && each.task === "pilling") ?? stations.find((each) => each.live);
    const station = draft.station || (isNew && likeliest?.name) || "";
    const names = [...new Set([...stations.map(({ name }) => name), station])];
    const isPush = stations.find(({ name }) => name === station)?.camera_kind === "push";

    function submit(event) {
      event.preventDefault();
      const { lot, article, method, load, abradant, deviations, each_unrubbed } = draft;
      const requirement = draft.grade ? { grade: Number(draft.grade), rubs } : null;
      const counts = { specimens: Number(draft.specimens), views: Number(draft.views) };
      save({ lot, article, method, load, abradant, deviations, each_unrubbed, station, stages, requirement, ...counts });
    }

    return html`<form class="bench-form" @submit=${submit}>
      <div class="fields">
        ${text("lot", "Lot or sample", { needed: true })}${text("article", "Article", { needed: true })}${text("method", "Method", { hint: "such as Martindale" })}
      </div>
      <div class="fields">
        ${whole("specimens", "Specimens", 12)}
        <label class="field bench-wide">Stages, in rubs
          <input name="stages" value=${first.stages.join(", ")} required @input=${note}>
          <small>${stages.map(rubsText).join(" · ") || "List the rub counts, as in 125, 500, 1000."}</small>
        </label>
      </div>
      <div class="fields">
        ${choice("grade", "Required grade", draft.grade, [["", "None"], ...GRADES.toReversed().map((grade) => [grade, `${gradeText(grade)}${grade < 5 ? " or better" : ""}`])])}
        <label class="field">Required at
          <select name="rubs" required ?disabled=${!draft.grade} @change=${note}>
            <option value="" .selected=${!rubs}>Choose a stage</option>
            ${stages.map((each) => html`<option value=${each} .selected=${each === rubs}>${rubsText(each)} rubs</option>`)}
          </select>
        </label>
        ${choice("station", "Station", station, names.map((name) => [name, name || "None yet"]))}
      </div>
      <div class="fields">
        ${text("load", "Load", { hint: "such as 155 g" })}${text("abradant", "Abradant", { hint: "such as the cloth itself" })}
        ${isPush ? whole("views", "Pictures of each specimen", 16) : nothing}
      </div>
      <label class="field">Deviations from the method
        <textarea name="deviations" rows="2" maxlength="2000" .defaultValue=${first.deviations} @input=${note}></textarea>
      </label>
      <label class="check"><input type="checkbox" name="each_unrubbed" ?checked=${first.each_unrubbed} @change=${note}>
        Photograph each specimen before rubbing, for cloth whose neps look like pills</label>
      ${isNew ? personField(redraw) : nothing}
      ${buttons}
    </form>`;
  };
}
