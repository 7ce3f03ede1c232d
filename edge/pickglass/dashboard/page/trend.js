// <pg-trend>: grades or scores against the pass limit, drawn by uPlot. Results stand in order of seq, not of time.
import { clock, number } from "./parts.js";

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const rem = () => parseFloat(getComputedStyle(document.documentElement).fontSize);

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

  #draw(resized) {
    if (!this.clientWidth) return;
    const { seq, mean, low, high } = this.#trend;
    this.#plot ??= new uPlot(this.#options(), [], this);
    if (resized) this.#plot.setSize({ width: this.clientWidth, height: this.clientHeight });
    this.#plot.setData([seq, high, low, mean]);
  }

  #timeOf(seq) {
    const time = this.#trend.time[this.#trend.seq.findIndex((each) => each >= seq)];
    return time ? clock(time) : "";
  }

  #options() {
    const axis = { stroke: colour("dim"), font: `${0.85 * rem()}px Inter, sans-serif`, ticks: { show: false } };
    const edge = { stroke: "transparent", points: { show: false } };
    return {
      width: this.clientWidth,
      height: this.clientHeight,
      padding: [rem(), 1.5 * rem(), 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { x: false } },
      scales: { x: { time: false }, y: { range: (_, low, high) => this.#range(low, high) } },
      axes: [
        { ...axis, grid: { show: false }, size: 2 * rem(), space: 6 * rem(), values: (_, at) => at.map((seq) => this.#timeOf(seq)) },
        { ...axis, grid: { stroke: colour("line"), width: 1 }, size: 3 * rem(), space: 2.5 * rem() },
      ],
      series: [{}, edge, edge, { stroke: colour("text"), width: 2, points: { size: 5, fill: colour("text") } }],
      bands: [{ series: [1, 2], fill: `${colour("text")}30` }],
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
    const { seq, time, mean } = this.#trend;
    if (seq[index] == null) delete this.dataset.point;
    else this.dataset.point = `No. ${seq[index]} · ${clock(time[index])} · ${number(mean[index])}`;
  }
});
