// A station's models, for any screen that makes one: try it in shadow, make it live, drop it, roll back.
import { html, nothing } from "./vendor/lit-html.js";
import { address, get, post, Refusal, repeat, worker } from "./api.js";
import { changeLog } from "./change-log.js";
import { alarm, figure, hash, panel, single, success } from "./elements.js";
import { person, personField } from "./person.js";
import { count } from "./wording.js";

const PAUSE = 1500;
export const PATIENCE_SECONDS = 180; // for a change: a large model may cross a slow link
const DONE = {
  deploy: "The new model is live.",
  shadow: "The new model runs in shadow: it sees each picture, and its verdicts count for nothing.",
  promote: "The model from the shadow is live.",
  drop: "The shadow was stopped.",
  rollback: "The earlier model is live again.",
};

const described = ({ name, model, article, rule }) =>
  html`<b>${name}</b> ${hash(model)}<br><span class="dim">${article ? `For ${article}. ` : ""}${rule ? `It ${rule}.` : ""}</span>`;
const same = (one, other) => one.live === other.live && one.candidate === other.candidate;

const comparison = (station, { compared, differed, verdicts_differed, skipped, differences }) => html`
  <p class="deploy-comparison">${compared
    ? `It differs on ${count(differed)} of ${count(compared)} pictures, ${count(verdicts_differed)} of them in the verdict.`
    : "It has seen no picture yet."}${skipped ? ` It had no time for ${count(skipped)} more.` : ""}</p>
  ${differences.length ? html`<details><summary>The latest differences</summary><table class="rows">
    <tr><th></th><th>Live</th><th>Shadow</th></tr>
    ${differences.toReversed().map(({ seq, live, candidate, source }) => html`<tr>
      <th><a class="deploy-link" target="_blank" href=${address("api/deployment/picture", { station, seq })}>No. ${count(seq)}</a> ${source ?? ""}</th>
      <td>${live}</td><td>${candidate}</td></tr>`)}</table></details>` : nothing}`;

// Gives `state`, which is the server's StationModels or null, and `view(offer)`, which is the panel.
// An offer is a new model: { model: its hash if known, basedOn: the hash that it was made from, caution: a sentence, if any,
// send: (order) => the server's answer }.
export function deployment(station, redraw, signal) {
  const job = worker(redraw);
  // `known` is what this person has taken note of. Each order carries it, and is refused if the station has moved on.
  let known, refusal, question, done, orders = 0;
  const part = { state: null, view };

  async function refresh() {
    const before = orders;
    try {
      const state = await get("deployment", { station });
      if (before !== orders) return; // It may be older than the change.
      [part.state, refusal] = [state, null];
      known ??= state.seen;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      refusal = error.message;
    }
    redraw();
  }
  repeat(() => job.busy || refresh(), PAUSE, signal);

  const order = (verb, send, accepted = null) => single(() => job.run(async () => {
    [question, done] = [null, null];
    orders += 1;
    try {
      const answer = await send({ station, verb, by: person(), seen: known, accepted });
      known = answer.seen;
      if (answer.looser) question = { verb, send, looser: answer.looser };
      else done = DONE[verb];
    } finally {
      await refresh().catch(() => {});
    }
  }));
  const own = (verb) => order(verb, (body) => post("deployment", body, PATIENCE_SECONDS));
  const settle = (change) => () => { change(); job.problem = null; redraw(); };

  function view(offer) {
    const { state } = part;
    if (!state || refusal) return panel("deploy", `On ${station}`, refusal ? alarm(refusal) : html`<p class="dim">Asking the station…</p>`);
    const { live, previous, candidate, shadow, seen, cannot_sign } = state;
    const isOvertaken = !job.busy && !same(known, seen);
    const off = job.busy || isOvertaken || Boolean(cannot_sign || question);
    const isNew = offer && ![seen.live, seen.candidate].includes(offer.model);
    return panel("deploy", `On ${station}`, html`
      ${cannot_sign ? alarm(cannot_sign) : nothing}
      <dl class="deploy-models">
        ${figure("Live", live ? described(live) : "No model yet, so nothing passes.")}
        ${candidate ? figure("In shadow", html`${described(candidate)}${comparison(station, shadow)}`) : nothing}
      </dl>
      ${isOvertaken ? html`${alarm("The models have changed since you looked. They are now as above, and the change log says who did it.")}
        <div class="buttons"><button @click=${settle(() => { [known, question, done] = [seen, null, null]; })}>I have seen it</button></div>` : nothing}
      ${isNew && offer.basedOn != null && seen.live && offer.basedOn !== seen.live
        ? alarm(`The new model was not made from ${live?.name ?? "the live model"}, so it may lack that one's rules.`) : nothing}
      ${offer?.caution && offer.model !== seen.live ? alarm(offer.caution) : nothing}
      ${question && !isOvertaken ? html`${alarm(`Nothing has changed yet. More would pass, since ${question.looser}.`)}
        <div class="buttons">
          <button @click=${settle(() => { question = null; })}>Keep the live model</button>
          <button class="danger" @click=${order(question.verb, question.send, question.looser)}>Accept the looser rule</button>
        </div>` : nothing}
      ${job.problem ? alarm(job.problem) : done && !isOvertaken ? success(done) : nothing}
      ${cannot_sign || !(isNew || candidate || previous) ? nothing : html`${personField(redraw)}<div class="buttons" aria-busy=${job.busy}>
        ${isNew && live ? html`<button class="primary" ?disabled=${off} @click=${order("shadow", offer.send)}>Try it in shadow</button>` : nothing}
        ${isNew ? html`<button class=${live ? "" : "primary"} ?disabled=${off} @click=${order("deploy", offer.send)}>Make it live</button>` : nothing}
        ${candidate ? html`<button class=${isNew ? "" : "primary"} ?disabled=${off} @click=${own("promote")}>Make the shadow live</button>
          <button ?disabled=${off} @click=${own("drop")}>Stop the shadow</button>` : nothing}
        ${previous ? html`<button ?disabled=${off} @click=${own("rollback")}>Roll back to ${previous.name}</button>` : nothing}
      </div>`}
      ${state.changes.length ? html`<details><summary>Change log</summary>${changeLog(state.changes)}</details>` : nothing}`);
  }

  return part;
}
