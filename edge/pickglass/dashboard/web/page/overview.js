import { html } from "./vendor/lit-html.js";
import { figure, rate } from "./elements.js";
import { needsAttention, tile } from "./tile.js";
import { count, percent } from "./wording.js";

// Above so many stations the tiles shrink; above so many, or on a narrow screen, they show no picture.
const ROOMY = 8;
const PICTURED = 4;
const narrow = matchMedia("(max-width: 900px)");

const empty = html`<div class="empty">
  <h1>No station yet</h1>
  <p>Start one with <code>pickglass run station.toml</code>, on the same broker. It appears here by itself.</p>
</div>`;

// A machine that is held comes first, then a live station with an alarm, then one that is away.
const trouble = (station) => needsAttention(station) * (1 + station.live + (station.stops.length > 0));

export function overview() {
  return ({ stations }) => {
    if (!stations.length) return empty;
    const roomy = stations.length <= ROOMY;
    const live = stations.filter((station) => station.live);
    const total = (key) => live.reduce((sum, station) => sum + (station[key] ?? 0), 0);
    const pictured = stations.length <= PICTURED && !narrow.matches;
    const ordered = [...stations].sort((a, b) => trouble(b) - trouble(a));
    return html`
      <div class="title">
        <h1>Overview</h1>
        <dl class="figures summary">
          ${figure("Live", html`${live.length}<small> of ${stations.length}</small>`)}
          ${figure("Need attention", count(stations.filter(needsAttention).length))}
          ${figure("Yield", percent(total("passed"), total("counted")))}
          ${figure("Rate", rate(total("rate")))}
        </dl>
      </div>
      <div class="tiles ${roomy ? "roomy" : "dense"}">${ordered.map((station) => tile(station, roomy, pictured))}</div>`;
  };
}
