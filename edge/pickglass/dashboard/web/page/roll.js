// One roll as it runs: its outcome so far, its map, its defects and its sheet.
import { html, nothing } from "./vendor/lit-html.js";
import { address, get, Refusal, repeat } from "./api.js";
import { alarm, figure, icon, panel } from "./elements.js";
import { defectDesk } from "./roll-defect.js";
import { rollMap } from "./roll-map.js";
import { standingStops } from "./roll-stops.js";
import { rollKey, rollSheet, rollSheetAddress } from "./sheets.js";
import { count, moment } from "./wording.js";

const PAUSE = 700;
const ZOOM = 4;
const SHORTEST_MM = 500;
const OUTCOMES = { accepted: "pass", rejected: "fail", incomplete: "review" };

export const rollName = (name) => name || "Without a name";
export const indexing = (share) => html`<label class="field dim">Reading the history…<progress value=${share}></progress></label>`;

const whole = (mm) => Math.round(mm).toLocaleString();
const metres = (mm) => (mm / 1000).toLocaleString(undefined, { minimumFractionDigits: 1, maximumFractionDigits: 1 });

function summary(roll, isCurrent) {
  const { outcome, is_running, score, limit, counts, measured_width: width } = roll;
  // Neither a roll that is still running nor a page that has lost its server may show an acceptance.
  const [tone, word] = !isCurrent ? ["quiet", "Not up to date"] : is_running && outcome === "accepted" ? ["quiet", "Within the limit so far"] : [OUTCOMES[outcome], is_running ? `${outcome} so far` : outcome];
  const reasons = [roll.failure, ...roll.doubts, roll.narrowness].filter(Boolean);
  return html`<section class="card panel roll-summary ${tone}">
    <div class="roll-head">
      <p class="roll-outcome" role="status">${icon(tone)}<span class="reason">${word}</span></p>
      <dl class="figures">
        ${figure(`Score, limit ${limit}`, score?.toFixed(1) ?? "–")}${figure("Points", count(roll.points))}
        ${figure("Defects", count((counts.defect ?? 0) + (counts.unconfirmed ?? 0)))}
        ${figure("Length", html`${metres(roll.to_mm - roll.from_mm)}<small> m</small>`)}
        ${figure(width ? `Width, ${whole(width.least)} to ${whole(width.most)}` : "Stated width", html`${whole(width?.mean ?? roll.width_mm)}<small> mm</small>`)}
        ${figure("Uninspected", html`<span title=${roll.uninspected[1]}>${roll.uninspected[0]}</span>`)}
      </dl>
    </div>
    ${reasons.length ? html`<ul>${reasons.map((reason) => html`<li class="reason">${reason}.</li>`)}</ul>` : nothing}
  </section>`;
}

const log = (title, entries) => (entries.length ? panel("", title, html`<ol class="roll-log">${entries.map(([text, note]) =>
  html`<li><p class="reason">${text}</p><p class="dim">${note}</p></li>`)}</ol>`) : nothing);

const stopEntry = ({ stop, acknowledgement: released }) => [stop.message, `${moment(stop.time)} · ${released
  ? `acknowledged${released.by && ` by ${released.by}`}, ${moment(released.time)}` : "not acknowledged"}`];

const changeEntry = ({ number, text, time }) => [number ? `Defect ${number}: ${text}` : text, moment(time)];

export function roll(query, redraw, signal) {
  // Without a name, the screen goes on from each roll to the next.
  const station = query.get("station"), name = query.get("roll"), inspection = Number(query.get("inspection")) || null;
  // The stretch on the map and the page of defects. Without `end_mm` and `before`, they follow the roll's end.
  let looking = {}, now, refusal, isCurrent = false, saved = "", asked = 0;

  async function read() {
    const mine = ++asked;
    try {
      const answer = await get("rolls/map", { station, roll: name, inspection, ...looking }, 60);
      if (mine !== asked) return;
      if (now?.name !== answer.name) [looking, saved] = [{}, ""];
      [now, refusal, isCurrent] = [answer, null, true];
    } catch (error) {
      [refusal, isCurrent] = [error instanceof Refusal ? error.message : null, false]; // A lost server has its own notice.
    }
    redraw();
  }
  repeat(read, PAUSE, signal);

  const stops = standingStops(redraw, signal);
  const desk = defectDesk(() => ({ station, roll: rollKey(now.name), inspection: now.inspection }), redraw, (sentence) => {
    saved = sentence;
    return read();
  });
  const look = (at) => () => {
    looking = at;
    read();
  };
  // A disabled button would lose the keyboard's focus.
  const step = (text, at, label = text) => html`<button aria-label=${label} aria-disabled=${!at} @click=${at ? look(at) : null}>${text}</button>`;

  function mapPanel() {
    const [start, end] = now.stretch, span = end - start, length = now.to_mm - now.from_mm;
    const at = (span_mm, end_mm) => (span_mm >= length ? {} : { span_mm, end_mm: end_mm >= now.to_mm ? null : end_mm });
    const around = (size) => at(size, end >= now.to_mm ? end : (start + end + size) / 2);
    return panel("", "Map", rollMap(now, (number) => desk.openNumber(number).catch(read)), html`<div class="buttons roll-steps">
      ${step("‹", start > now.from_mm + 1 && at(span, end - span), "Earlier on the roll")}${step("›", end < now.to_mm && at(span, end + span), "Later on the roll")}
      ${step("+", span > SHORTEST_MM && around(Math.max(span / ZOOM, SHORTEST_MM)), "Zoom in")}${step("−", span < length - 1 && around(span * ZOOM), "Zoom out")}
      ${step("Whole roll", span < length - 1 && {})}</div>`);
  }

  function defectsPanel() {
    const { defects, earlier, later, in_stretch } = now;
    const page = (text, before) => step(text, before != null && { ...looking, before: before || null });
    return panel("", looking.span_mm ? "Defects on this stretch" : "Defects", html`
      <p class="roll-saved" role="status" ?hidden=${!saved}>${saved}</p>
      ${defects.length ? html`<div class="roll-cards">${defects.map(desk.card)}</div>` : html`<p class="dim">None was found.</p>`}`,
    in_stretch > defects.length ? html`<div class="buttons roll-steps">
      <span class="dim">No. ${count(defects[0].number)} to ${count(defects.at(-1).number)}</span>${page("Later", later)}${page("Earlier", earlier)}</div>` : nothing);
  }

  const link = (text, changes) => html`<a class="button" href=${address("#rolls", { station, roll: rollKey(now.name), ...changes })}>${text}</a>`;
  const inspections = () => Array.from({ length: Math.min(now.inspections, 9) }, (_, index) => now.inspections - index).reverse().map((number) =>
    html`<a href=${address("#rolls", { station, roll: rollKey(now.name), inspection: number })} aria-current=${number === now.inspection}>${number}</a>`);

  return () => {
    const isRead = now?.indexed === 1, own = isRead ? now.stations : [station];
    return html`
      <div class="title">
        <h1>${isRead && !now.name ? "Roll without a name" : `Roll ${isRead ? now.name : name ?? ""}`} ${now?.is_running ? html`<span class="state">Running</span>` : nothing}</h1>
        <div class="actions">
          <span class="dim">${own.join(", ")}</span>
          ${isRead && now.inspections > 1 ? html`<span class="dim">Inspection</span><nav class="choice" aria-label="Inspection">${inspections()}</nav>` : nothing}
          ${isRead ? now.elsewhere.map((other) => link(`Also at ${other}`, { station: other })) : nothing}
          <a class="button" href="#rolls">All rolls</a>
          ${isRead ? html`<a class="button" href=${rollSheetAddress(station, now.name, now.inspection)} target="_blank">Sheet</a>` : nothing}
        </div>
      </div>
      ${stops(own)}${refusal ? alarm(refusal) : nothing}
      ${!isRead ? (refusal ? nothing : indexing(now?.indexed ?? 0)) : html`
        ${Object.entries(now.problems).map(([other, problem]) => alarm(`Changes to defects cannot be exchanged with ${other}: ${problem}`))}
        ${now.undelivered.length ? html`<p class="dim">Changes are saved here, and go to ${now.undelivered.join(" and ")} as soon as it answers.</p>` : nothing}
        ${summary(now, isCurrent)}${mapPanel()}${defectsPanel()}
        <div class="roll-home">${rollSheet(station, now)}${log("Stops", now.stops.map(stopEntry))}${log("Dismissed and renamed", now.changes.map(changeEntry))}</div>
        ${desk.dialog(now.kinds)}`}`;
  };
}
