import { html } from "./vendor/lit-html.js";
import { count, figure, percent, rate } from "./parts.js";
import { needsAttention, tile } from "./tile.js";

// Above this many stations the tiles shrink, and those that need attention come first.
const ROOMY = 8;

const empty = html`<div class="empty">
  <h1>No station yet</h1>
  <p>Start one with <code>pickglass run station.toml</code>, on the same broker. It appears here by itself.</p>
</div>`;

export function overview() {
  return ({ stations }) => {
    if (!stations.length) return empty;
    const roomy = stations.length <= ROOMY;
    const live = stations.filter((station) => station.live);
    const total = (key) => live.reduce((sum, station) => sum + (station[key] ?? 0), 0);
    const ordered = roomy ? stations : [...stations].sort((a, b) => needsAttention(b) - needsAttention(a));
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
      <div class="tiles ${roomy ? "roomy" : "dense"}">${ordered.map((station) => tile(station, roomy))}</div>`;
  };
}
