// The map of a stretch of a roll: along it from left to right, and across it from the top.
import { html, nothing, svg } from "./vendor/lit-html.js";

const KEYS = { defect: "Defect", unconfirmed: "To be confirmed", allowed: "Allowed", dismissed: "Dismissed", seam: "Seam", stop: "Stopped the machine", unseen: "Not inspected" };
const TICKS = 5;
const ROOM = 22; // px of the window's width for each defect, with less of which their numbers would hide each other
const REACH = 24; // px from a defect, within which a click chooses it

function ticks(start, end) {
  const decade = 10 ** Math.floor(Math.log10((end - start) / TICKS));
  const step = [1, 2, 5, 10].map((factor) => factor * decade).find((size) => size * TICKS >= end - start);
  const first = Math.ceil(start / step);
  return Array.from({ length: Math.floor(end / step) - first + 1 }, (_, index) => (first + index) * step || 0);
}

// `choose` takes the number of a defect.
export function rollMap({ stretch: [start, far], width_mm: width, shapes, cameras }, choose) {
  const end = Math.max(far, start + 1);
  const along = (mm) => (100 * (Math.min(Math.max(mm, start), end) - start)) / (end - start);
  const boxes = shapes.map((shape) => {
    const [x, y] = [along(shape.from_mm), (100 * shape.across_mm) / width];
    return { ...shape, x, y, w: along(shape.to_mm) - x, h: (100 * shape.width_mm) / width };
  });
  const defects = boxes.filter(({ number, kind }) => number && kind !== "stop");
  const has = (wanted) => boxes.some(({ kind }) => kind === wanted);

  function click({ clientX, clientY, currentTarget }) {
    const frame = currentTarget.getBoundingClientRect();
    const gap = (at, from, size, origin, scale) => Math.max(origin + (from * scale) / 100 - at, at - origin - ((from + size) * scale) / 100, 0);
    const distance = ({ x, y, w, h }) => Math.hypot(gap(clientX, x, w, frame.left, frame.width), gap(clientY, y, h, frame.top, frame.height));
    // Of two under the pointer, the smaller is meant.
    const [nearest] = defects.filter((box) => distance(box) <= REACH).sort((a, b) => distance(a) - distance(b) || a.w * a.h - b.w * b.h);
    if (nearest) choose(nearest.number);
  }

  // A rectangle without an area is not drawn, even with an outline.
  const box = ({ kind, x, y, w, h }) => svg`<rect class="map-${kind}" x="${x}%" y="${y}%" width="${Math.max(w, 0.05)}%" height="${Math.max(h, 0.3)}%"/>`;
  const number = ({ number, x, y }) => svg`<text x="${x}%" y="${Math.min(Math.max(y, 6), 96)}%" dx=${x < 6 ? 10 : -7} dy="4" text-anchor=${x < 6 ? "start" : "end"}>${number}</text>`;
  const name = ({ name, x, y, w, h }) => svg`<text class="map-name" x="${x + w / 2}%" y="${y + h / 2}%" dy="4" text-anchor=${x + w / 2 > 85 ? "end" : x + w / 2 < 15 ? "start" : "middle"}>${name}</text>`;
  const longest = new Map(boxes.filter((each) => each.name).sort((a, b) => a.w - b.w).map((each) => [each.name, each]));
  const marks = ticks(start, end);
  return html`<div class="roll-map">
    <svg role="img" aria-label="Map of the roll. Its defects are listed below." @click=${click}>
      <pattern id="map-hatch" width="8" height="8" patternUnits="userSpaceOnUse" patternTransform="rotate(45)"><rect width="2.5" height="8"/></pattern>
      ${marks.map((mm) => svg`<line x1="${along(mm)}%" x2="${along(mm)}%" y2="100%"/>`)}
      ${boxes.map(box)}${defects.length * ROOM <= innerWidth ? defects.map(number) : nothing}${[...longest.values()].map(name)}
    </svg>
    <div class="roll-axis" aria-hidden="true">${marks.map((mm) => html`<span .style=${`left: ${along(mm)}%; translate: -${along(mm)}%`}>${(mm / 1000).toLocaleString()} m</span>`)}</div>
  </div>
  <p class="roll-keys dim">
    ${Object.entries(KEYS).filter(([kind]) => has(kind)).map(([kind, text]) => html`<span><svg aria-hidden="true"><rect class="map-${kind}" x="25%" y="25%" width="50%" height="50%"/></svg>${text}</span>`)}
    ${cameras.length > 1 ? html`<span>From the top: ${cameras.map(([name]) => name).join(", ")}</span>` : nothing}
  </p>`;
}
