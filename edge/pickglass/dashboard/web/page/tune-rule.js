// The fields of a pass rule. `values` holds what a person has set, under the names of `pickglass tune`'s options.
import { html, nothing } from "./vendor/lit-html.js";
import { field } from "./elements.js";
import { count, GRADES, gradeText, kitText } from "./wording.js";

const NONE = "none";
const DIMENSIONS = ["length", "width", "hole"];
const SENSITIVITY = { min: -6, max: -0.7, step: 0.1 }; // the logarithm of the share of false alarms
const LONGEST_MIN_SIZE = 20; // mm, on the slider

const numberOf = (event) => (event.target.value === "" ? null : event.target.valueAsNumber);
const toleranceTexts = (tolerances) => Object.entries(tolerances).flatMap(([name, own]) =>
  Object.entries(own).filter(([, ends]) => ends.some((end) => end != null))
    .map(([dimension, ends]) => `${name}:${dimension}=${ends.map((end) => end ?? "").join("..")}`));

// What the server is asked to change.
export function changesOf({ mm_per_px, camera_mm_per_px }, { kit, tolerances, part, mm_per_px: typed, ...changes }) {
  if (kit) changes.expect = kitText(Object.entries(kit));
  if (tolerances) changes.tolerance = [NONE, ...toleranceTexts(tolerances)];
  const needsScale = changes.min_size || changes.per_100m || changes.tolerance?.length > 1;
  return needsScale && !mm_per_px ? { ...changes, mm_per_px: typed ?? camera_mm_per_px } : changes;
}

export function ruleFields({ settings, labels, mm_per_px, camera_mm_per_px }, values, edited) {
  const now = { ...settings, ...values };
  const set = (changes) => { Object.assign(values, changes); edited(); };
  // A field that is being typed in keeps its text: "1." must not become "1".
  const numberField = (name, value, change, { min = 0, max, step = "any", label }) => {
    const typing = document.activeElement?.name === name && document.activeElement.type === "number";
    return html`<input type="number" name=${name} aria-label=${label ?? nothing} min=${min} max=${max} step=${step}
      .value=${typing ? document.activeElement.value : (value ?? "")}
      @input=${(event) => event.target.validity.valid && change(numberOf(event))} @blur=${(event) => (event.target.value = value ?? "")}>`;
  };

  function sensitivity() {
    const exponent = Math.log10(now.false_alarms);
    const { min, max, step } = SENSITIVITY;
    const words = `1 ${labels.kind === "flaws" ? "good frame" : "sound part"} in ${count(Number((1 / now.false_alarms).toPrecision(2)))} may ${now.per_100m ? "be stopped" : "fail"}`;
    return field(labels.kind === "flaws" ? "Sensitivity" : "Sensitivity to damage", html`
      <input type="range" name="false_alarms" min=${Math.min(min, Math.floor(Math.log10(settings.false_alarms)))} max=${max} step=${step}
        .value=${exponent} aria-valuetext=${words} @input=${(event) => set({ false_alarms: Number((10 ** numberOf(event)).toPrecision(2)) })}>`,
    `${words}. Further right, fainter defects are found.`);
  }

  const leastSize = () => html`<div class="tune-pair">
    ${field("Least size", html`<input type="range" name="min_size_slider" min="0" max=${Math.max(LONGEST_MIN_SIZE, settings.min_size)} step="0.5"
      .value=${now.min_size} aria-valuetext="${now.min_size} mm" @input=${(event) => set({ min_size: numberOf(event) })}>`,
    now.min_size ? "A shorter defect is reported, but passes." : "A defect of any size fails.")}
    ${field("mm", numberField("min_size", now.min_size, (size) => set({ min_size: size ?? 0 }), { max: 1000, label: "Least size in mm" }))}
  </div>`;

  const kinds = () => html`<fieldset class="tune-set"><legend>Kinds that are reported, but pass</legend><div class="buttons">
    ${labels.names.map((name) => html`<label class="check"><input type="checkbox" .checked=${now.allow.includes(name)}
      @change=${(event) => set({ allow: [...now.allow.filter((other) => other !== name), ...(event.target.checked ? [name] : [])] })}>${name}</label>`)}
  </div></fieldset>`;

  const rolls = () => html`<div class="tune-pair">
    <p>False defects in 100 m of a roll<br><small>If this is given, faint defects go to review.</small></p>
    ${numberField("per_100m", now.per_100m || null, (rate) => set({ per_100m: rate ?? 0 }), { max: 10000, label: "False defects in 100 m" })}
  </div>`;

  const passGrade = () => field("The lowest grade that passes", html`<select name="pass_grade" @change=${(event) => set({ pass_grade: Number(event.target.value) })}>
    ${[...new Set([...GRADES.slice(1), settings.pass_grade])].sort().map((grade) => html`
      <option value=${grade} .selected=${grade === now.pass_grade}>${gradeText(grade)}</option>`)}</select>`);

  function expected() {
    const kit = "kit" in values ? values.kit : labels.kit;
    const chosen = kit ? "kit" : labels.names.includes(now.expect) ? String(labels.names.indexOf(now.expect)) : "any";
    const choose = ({ target: { value } }) => set(value === "kit"
      ? { kit: labels.kit ?? { [labels.passing[0]]: 1 } } : { kit: null, expect: value === "any" ? NONE : labels.names[value] });
    const option = (value, text) => html`<option value=${value} .selected=${String(value) === chosen}>${text}</option>`;
    return html`${field("What passes", html`<select name="expect" @change=${choose}>
      ${option("any", "Any taught part")}${labels.names.map((name, index) => option(index, `Only ${name}`))}${option("kit", "A kit: so many of each")}</select>`)}
      ${kit ? html`<div class="tune-counts">${labels.names.map((name, index) => field(name,
        numberField(`kit-${index}`, Object.hasOwn(kit, name) ? kit[name] : 0, (number) => set({ kit: { ...kit, [name]: number } }), { max: 300, step: 1 })))}</div>` : nothing}`;
  }

  function tolerances() {
    const all = values.tolerances ?? labels.tolerances ?? {};
    const part = values.part ?? Object.keys(all)[0] ?? labels.passing[0];
    const own = Object.hasOwn(all, part) ? all[part] : {};
    const limit = (dimension, end) => numberField(`${dimension}-${end}`, own[dimension]?.[end],
      (value) => set({ tolerances: { ...all, [part]: { ...own, [dimension]: (own[dimension] ?? [null, null]).with(end, value) } } }),
      { max: 100000, label: `${end ? "Greatest" : "Least"} ${dimension} in mm` });
    return html`<fieldset class="tune-set"><legend>Tolerances in mm</legend><div class="tune-limits">
      <select aria-label="The part that they are for" @change=${(event) => set({ part: event.target.value })}>
        ${labels.names.map((name) => html`<option value=${name} .selected=${name === part}>${name}</option>`)}</select>
      <small>at least</small><small>at most</small>
      ${DIMENSIONS.map((dimension) => html`<span>${dimension}</span>${limit(dimension, 0)}${limit(dimension, 1)}`)}
    </div></fieldset>`;
  }

  const scale = () => html`<div class="tune-pair">
    <p>Millimetres per pixel<br><small>This model was taught without a scale, and sizes in millimetres need one.</small></p>
    ${numberField("mm_per_px", values.mm_per_px ?? camera_mm_per_px, (given) => set({ mm_per_px: given }), { min: 0.0001, max: 1000, label: "Millimetres per pixel" })}
  </div>`;

  const has = (name) => settings[name] != null;
  const fields = [
    has("pass_grade") && passGrade, has("expect") && expected, has("false_alarms") && sensitivity, has("min_size") && leastSize,
    has("allow") && labels.names.length && kinds, has("per_100m") && rolls, has("tolerance") && tolerances,
    (has("min_size") || has("tolerance")) && !mm_per_px && scale,
  ].filter(Boolean);
  return fields.length ? fields.map((make) => make()) : html`<p class="dim">A defects model of the paper's method has nothing to tune.</p>`;
}
