// <pg-trend>: grades or scores against the pass limit, drawn by uPlot. Results stand in order of seq, not of time.
import { clock, number } from "./parts.js";

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const rem = () => parseFloat(getComputedStyle(document.documentElement).fontSize);

// The mean of each point and those before it. It breaks off where nothing was judged.
function running(values) {
  const reach = Math.ceil(values.length / 12);
  return values.map((value, index) => {
    const near = values.slice(Math.max(0, index + 1 - reach), index + 1).filter((each) => each != null);
    return value == null ? null : near.reduce((sum, each) => sum + each) / near.length;
  });
}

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
  }

  set trend(trend) {
    if (trend === this.#trend) return;
    this.#trend = trend;
    this.#draw(false);
  }

  // Where a dot stands for several results it shows the worst, so that no reject is averaged away.
  get #worst() {
    return this.#trend.fails === "below" ? this.#trend.low : this.#trend.high;
  }

  #draw(resized) {
    if (!this.clientWidth) return;
    const { mean, low, high } = this.#trend;
    this.#plot ??= new uPlot(this.#options(), [], this);
    if (resized) this.#plot.setSize({ width: this.clientWidth, height: this.clientHeight });
    this.#plot.setData([[...mean.keys()], high, low, this.#worst, running(mean)]);
  }

  #timeAt(index) {
    const times = this.#trend.time;
    if (!times[index]) return "";
    const spansDays = new Date(times.at(-1)) - new Date(times[0]) > 86400_000;
    return spansDays ? new Date(times[index]).toLocaleDateString(undefined, { month: "short", day: "numeric" }) : clock(times[index]);
  }

  #options() {
    const axis = { stroke: colour("dim"), font: `${0.85 * rem()}px Inter, sans-serif`, ticks: { show: false } };
    const edge = { stroke: "transparent", points: { show: false } };
    const dots = { paths: () => null, points: { show: true, size: 0.3 * rem(), width: 0, fill: colour("text") } };
    return {
      width: this.clientWidth,
      height: this.clientHeight,
      padding: [rem(), 1.5 * rem(), 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { x: false } },
      scales: { x: { time: false, range: (_, first, last) => [-0.5, (last ?? 0) + 0.5] }, y: { range: (_, low, high) => this.#range(low, high) } },
      axes: [
        { ...axis, grid: { show: false }, size: 2 * rem(), space: 4.5 * rem(), values: (_, at) => at.map((index) => this.#timeAt(index)) },
        { ...axis, grid: { stroke: colour("line"), width: 1 }, size: 2.4 * rem(), space: 2.5 * rem() },
      ],
      series: [{}, edge, edge, dots, { stroke: colour("brass"), width: 0.16 * rem(), points: { show: false } }],
      bands: [{ series: [1, 2], fill: `${colour("text")}18` }],
      hooks: { drawAxes: [(plot) => this.#drawLimit(plot)], setCursor: [(plot) => this.#point(plot.cursor.idx)] },
    };
  }

  #range(low, high) {
    const shown = [low, high, this.#trend.limit, ...this.#trend.span].filter((value) => value != null);
    if (!shown.length) return [0, 1];
    const [least, most] = [Math.min(...shown), Math.max(...shown)];
    const margin = (most - least || 1) * 0.06;
    return [least - margin, most + margin];
  }

  #drawLimit({ ctx, bbox, valToPos }) {
    const { limit, fails } = this.#trend;
    if (limit == null) return;
    const y = valToPos(limit, "y", true);
    ctx.save();
    ctx.fillStyle = `${colour("fail")}1c`;
    ctx.fillRect(bbox.left, y, bbox.width, bbox.top + (fails === "below" ? bbox.height : 0) - y);
    ctx.strokeStyle = colour("fail");
    ctx.lineWidth = 2 * devicePixelRatio;
    ctx.setLineDash([8 * devicePixelRatio, 6 * devicePixelRatio]);
    ctx.stroke(new Path2D(`M${bbox.left} ${y}h${bbox.width}`));
    ctx.restore();
  }

  #point(index) {
    const { seq, time } = this.#trend;
    if (seq[index] == null) delete this.dataset.point;
    else this.dataset.point = `No. ${seq[index]} · ${clock(time[index])} · ${number(this.#worst[index])}`;
  }
});
