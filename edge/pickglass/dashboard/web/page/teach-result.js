// What training found out: the plain conclusion, the figures and the worst misses.
import { html, nothing } from "./vendor/lit-html.js";
import { address } from "./api.js";
import { alarm, badge, icon, panel } from "./elements.js";
import { shortLabel } from "./teach-words.js";
import { count, moment } from "./wording.js";

const TONES = { fit: "pass", unproven: "review", unfit: "fail" };

export function resultPanel({ name, set }, enlarge) {
  const { run, result, report } = set.training;
  const link = (path, more) => address(`api/teach/${path}`, { set: name, run, ...more });
  const list = (lines, kind = "") => lines.length ? html`<ul class="teach-list ${kind}">${lines.map((line) => html`<li>${line}</li>`)}</ul>` : nothing;

  function miss({ key, name: source, label, answer, verdict, reason }, number) {
    const yours = `You said ${shortLabel(set.task, label)}`;
    const its = verdict === "invalid" ? "It could not judge" : answer === label ? "It agreed, but stopped it" : `It said ${shortLabel(set.task, answer)}`;
    return html`<button title=${source} @click=${() => enlarge(key, link("miss", { number }), `${yours}. ${its}: ${verdict}${reason ? `, ${reason}` : ""}.`)}>
      <img alt="" src=${link("miss", { number })}>${badge(verdict)}<small>${yours}<br>${its}</small></button>`;
  }

  return panel("teach-result", "4. Read the result", html`
    <p class="teach-fitness ${TONES[result.fitness]}" role="status">${icon(TONES[result.fitness])}${result.headline}</p>
    ${result.revision === set.labelled_revision ? nothing : alarm("The pictures have changed since. Train again to use them.")}
    ${list(result.reasons)}${list(result.collect, "dim")}
    <p>It ${result.rule}.</p>${list(result.differences)}
    ${result.misses.length ? html`<h3>The worst ${result.misses.length < result.miss_count ? `of ${count(result.miss_count)} ` : ""}misses</h3>
      <div class="teach-misses">${result.misses.map(miss)}</div>` : nothing}
    ${result.figures.length ? html`<details><summary>Figures, on ${result.basis} that were held out</summary><table class="rows teach-figures">
      ${result.figures.map(([figure, value, remark]) => html`<tr><th>${figure}<br><small>${remark}</small></th><td><b>${value}</b></td></tr>`)}</table></details>` : nothing}
    ${result.sensitivity ? html`<details><summary>What it can see</summary><p class="dim">${result.sensitivity[0]}</p>
      <div class="scrolls"><table class="rows teach-sizes">${result.sensitivity[1].map(([first, ...cells]) =>
        html`<tr><th>${first}</th>${cells.map((cell) => html`<td>${cell}</td>`)}</tr>`)}</table></div></details>` : nothing}
    ${result.notes.length ? html`<details><summary>Notes from training (${result.notes.length})</summary>${list(result.notes, "dim")}</details>` : nothing}
    <div class="buttons">
      ${report === "ready" ? html`<a class="button" target="_blank" href=${link("report")}>Open the full report</a>`
        : html`<span class="dim">${report === "coming" ? "The full report is being written…" : "The report was not finished. Train again for one."}</span>`}
      <a class="button" download href=${link("model")}>Save the model</a>
    </div>`, html`<span class="dim">${moment(result.time)}</span>`);
}
