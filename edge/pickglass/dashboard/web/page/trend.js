// <pg-trend>: grades or scores against the pass limit, drawn by uPlot. Results stand in order of seq, not of time.
import { clock, count, number, when } from "./wording.js";

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const rem = () => parseFloat(getComputedStyle(document.documentElement).fontSize);
// uPlot scales a font for a dense screen only if its size is a whole number.
const font = (scale = 1) => `${Math.round(0.85 * rem() * scale)}px Inter, sans-serif`;

// The mean of each point and those before it, since the last of `restarts`. It breaks off where nothing was judged.
function running(values, restarts) {
  const reach = Math.ceil(values.length / 12);
  return values.map((value, index) => {
    const first = Math.max(0, index + 1 - reach, ...restarts.filter((each) => each <= index));
    const near = values.slice(first, index + 1).filter((each) => each != null);
    return value == null ? null : near.reduce((sum, each) => sum + each) / near.length;
  });
}

// Each verdict's mark has a shape of its own, as an SVG path around (x, y).
const MARKS = {
  pass: (x, y, r) => `M${x - r / 2} ${y}a${r / 2} ${r / 2} 0 1 0 ${r} 0a${r / 2} ${r / 2} 0 1 0 ${-r} 0`,
  fail: (x, y, r) => `M${x - 0.8 * r} ${y - 0.8 * r}h${1.6 * r}v${1.6 * r}h${-1.6 * r}Z`,
  review: (x, y, r) => `M${x} ${y - r}l${r} ${r}l${-r} ${r}l${-r} ${-r}Z`,
  invalid: (x, y, r) => `M${x - r / 3} ${y}h${(2 * r) / 3}v${-2.5 * r}h${(-2 * r) / 3}Z`,
};

customElements.define("pg-trend", class extends HTMLElement {
  #trend;
  #plot;
  #watcher = new ResizeObserver(() => this.#draw(true));

  connectedCallback() {
    this.#watcher.observe(this);
  }

  disconnectedCallback() {
    this.#watcher.disconnect();
    this.#plot?.destroy();
    this.#plot = null;
  }

  set trend(trend) {
    if (trend === this.#trend) return;
    this.#trend = trend;
    this.#draw(false);
  }

  #draw(resized) {
    if (!this.clientWidth) return;
    const { mean, low, high, changes } = this.#trend;
    this.#plot ??= new uPlot(this.#options(), [], this);
    if (resized) this.#plot.setSize({ width: this.clientWidth, height: this.clientHeight });
    this.#plot.setData([[...mean.keys()], high, low, running(mean, changes)]);
    this.#plot.redraw(false, true); // The times move on while the scale stays, and uPlot would keep its labels.
    this.#point(this.#plot.cursor.idx);
  }

  #timeAt(index) {
    const times = this.#trend.time;
    if (!times[index]) return "";
    const spansDays = new Date(times.at(-1)) - new Date(times[0]) > 86400_000;
    return spansDays ? new Date(times[index]).toLocaleDateString(undefined, { month: "short", day: "numeric" }) : clock(times[index]);
  }

  #options() {
    const axis = { stroke: colour("dim"), font: font(), ticks: { show: false } };
    const edge = { stroke: "transparent", points: { show: false } };
    return {
      width: this.clientWidth,
      height: this.clientHeight,
      padding: [1.4 * rem(), 1.5 * rem(), 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { x: false } },
      scales: { x: { time: false, range: (_, first, last) => [-0.5, (last ?? 0) + 0.5] }, y: { range: (_, low, high) => this.#range(low, high) } },
      axes: [
        { ...axis, grid: { show: false }, size: 2 * rem(), space: 5 * rem(), values: (_, at) => at.map((index) => this.#timeAt(index)) },
        { ...axis, grid: { stroke: colour("line"), width: 1 }, size: 2.8 * rem(), space: 2.5 * rem() },
      ],
      series: [{}, edge, edge, { stroke: colour("brass"), width: 0.16 * rem(), points: { show: false } }],
      bands: [{ series: [1, 2], fill: `${colour("text")}18` }],
      hooks: {
        drawAxes: [(plot) => this.#drawLimits(plot), (plot) => this.#drawChanges(plot)],
        draw: [(plot) => this.#drawMarks(plot)],
        setCursor: [(plot) => this.#point(plot.cursor.idx)],
      },
    };
  }

  #range(low, high) {
    const { limit, limits, span, invalid } = this.#trend;
    const shown = [low, high, limit, ...limits, ...span].filter((value) => value != null);
    if (!shown.length) return [0, 1];
    const [least, most] = [Math.min(...shown), Math.max(...shown)];
    const margin = (most - least || 1) * 0.06;
    return [least - margin * (invalid.some(Boolean) ? 2 : 1), most + margin];
  }

  // Each stretch of results has the limit under which it was judged.
  #drawLimits({ ctx, bbox, valToPos }) {
    const { fails } = this.#trend;
    const limits = this.#trend.limits.length ? this.#trend.limits : [this.#trend.limit];
    const starts = [...limits.keys()].filter((index) => !index || limits[index] !== limits[index - 1]);
    const edges = [bbox.left, ...starts.slice(1).map((index) => valToPos(index - 0.5, "x", true)), bbox.left + bbox.width];
    ctx.save();
    Object.assign(ctx, { fillStyle: `${colour("fail")}1c`, strokeStyle: colour("fail"), lineWidth: 2 * devicePixelRatio });
    ctx.setLineDash([8 * devicePixelRatio, 6 * devicePixelRatio]);
    for (const [n, start] of starts.entries()) {
      if (limits[start] == null) continue;
      const [y, width] = [valToPos(limits[start], "y", true), edges[n + 1] - edges[n]];
      ctx.fillRect(edges[n], y, width, bbox.top + (fails === "below" ? bbox.height : 0) - y);
      ctx.stroke(new Path2D(`M${edges[n]} ${y}h${width}`));
    }
    ctx.restore();
  }

  #drawChanges({ ctx, bbox, valToPos }) {
    const text = "New model";
    ctx.save();
    Object.assign(ctx, { font: font(devicePixelRatio), textAlign: "center", textBaseline: "bottom" });
    Object.assign(ctx, { fillStyle: colour("dim"), strokeStyle: colour("dim"), lineWidth: devicePixelRatio });
    const width = ctx.measureText(text).width;
    let free = 0; // where the last label ended
    for (const index of this.#trend.changes) {
      const x = valToPos(index - 0.5, "x", true);
      const middle = Math.min(x, ctx.canvas.width - width / 2);
      ctx.stroke(new Path2D(`M${x} ${bbox.top}v${bbox.height}`));
      if (middle - width / 2 < free) continue;
      ctx.fillText(text, middle, bbox.top - 2 * devicePixelRatio);
      free = middle + width;
    }
    ctx.restore();
  }

  // What could not be judged has no value, and stands on the time axis.
  #drawMarks({ ctx, bbox, valToPos }) {
    const { value, verdict, invalid } = this.#trend;
    const radius = 0.28 * rem() * devicePixelRatio;
    const paths = { pass: "", review: "", fail: "", invalid: "" };
    for (const index of value.keys()) {
      const x = valToPos(index, "x", true);
      if (value[index] != null) paths[verdict[index]] += MARKS[verdict[index]](x, valToPos(value[index], "y", true), radius);
      if (invalid[index]) paths.invalid += MARKS.invalid(x, bbox.top + bbox.height, radius);
    }
    ctx.save();
    for (const [name, path] of Object.entries(paths)) {
      ctx.fillStyle = colour(name === "pass" ? "text" : name);
      ctx.fill(new Path2D(path));
    }
    ctx.restore();
  }

  #point(index) {
    const { seq, time, value, verdict, camera, size, invalid } = this.#trend;
    if (seq[index] == null) return delete this.dataset.point;
    this.dataset.point = [
      `No. ${count(seq[index])}`, when(time[index]), camera[index] && `camera ${camera[index]}`,
      value[index] == null ? verdict[index] : `${verdict[index]} ${number(value[index])}`,
      size[index] > 1 && `the worst of ${size[index]}`, size[index] > 1 && invalid[index] && `${invalid[index]} invalid`,
    ].filter(Boolean).join(" · ");
  }
});
