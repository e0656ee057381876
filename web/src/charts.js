import { byId, el } from "./dom.js";
import { clock, day, dollars, grouped, moment } from "./format.js";
import { go, stamp } from "./state.js";

/** @typedef {import("uplot")} Plot */
/** @typedef {"hourly_cost" | "nodes" | "pending_pods"} Measure */
/** @typedef {{measure: Measure, title: string, tone: string, label: (value: number) => string}} Kind */

/** @type {typeof import("uplot")} */
const uPlot = Reflect.get(window, "uPlot");

const DAY = 86_400_000;
const FONT = "11px Inter, system-ui, sans-serif";
const WHOLE_STEPS = [1, 10, 100, 1e3, 1e4, 1e5].flatMap((power) => [power, 2 * power, 5 * power]);

/** @type {Kind[]} */
const KINDS = [
  { measure: "hourly_cost", title: "Cost per hour", tone: "blue", label: dollars },
  { measure: "nodes", title: "Nodes", tone: "green", label: grouped },
  { measure: "pending_pods", title: "Pending pods", tone: "amber", label: grouped },
];

class Chart {
  /** @param {Kind} kind */
  constructor(kind) {
    this.kind = kind;
    this.value = el("output", { class: "number" });
    this.caption = el("span", { class: "muted clipped" });
    this.area = el("div", { class: "plot", title: "Click for the fleet at that moment. Drag to zoom." });
    this.marker = el("div", { class: "marker" });
    /** What the figure shows while the pointer is elsewhere. */
    this.chosen = { time: 0, value: 0 };
    const header = el("header", {}, el("h2", {}, kind.title), this.value, this.caption);
    byId("charts").append(el("div", { class: `card chart ${kind.tone}`, id: kind.measure }, header, this.area));
    this.plot = new uPlot(this.options(), [[], []], this.area);
    this.plot.over.append(this.marker);
    // uPlot stops the click that ends a drag.
    this.plot.over.addEventListener("click", (event) => go({ at: stamp(this.timeAt(event.offsetX)) }));
    this.plot.over.addEventListener("dblclick", () => go({ from: "", to: "", last: "" }));
    new ResizeObserver(() => this.plot.setSize(this.size())).observe(this.area);
  }

  size() {
    return { width: this.area.clientWidth, height: this.area.clientHeight };
  }

  /** @param {number} pixel */
  timeAt(pixel) {
    return Math.round(this.plot.posToVal(pixel, "x") / 1000) * 1000;
  }

  /** @returns {import("uplot").Options} */
  options() {
    // A canvas knows no CSS variables, so the colours are read off the page at each drawing.
    const own = () => getComputedStyle(this.area).color;
    const faint = () => getComputedStyle(this.area.parentElement ?? this.area).borderTopColor;
    const axis = { font: FONT, stroke: () => getComputedStyle(this.caption).color, ticks: { show: false } };
    const isCost = this.kind.measure === "hourly_cost";
    return {
      ...this.size(),
      ms: 1,
      tzDate: (time) => uPlot.tzDate(new Date(time), "Etc/UTC"),
      padding: [10, 16, 0, 0],
      legend: { show: false },
      cursor: { y: false, sync: { key: "time" }, drag: { x: true, setScale: false, dist: 4 }, points: { size: 7, fill: own } },
      scales: { y: { range: (_, __, most) => [0, Math.max((most ?? 0) * 1.08, isCost ? 0.1 : 2)] } },
      axes: [
        { ...axis, size: 26, space: 62, grid: { show: false }, values: (_, times, __, ___, step) => times.map((it) => tick(it, step)) },
        {
          ...axis,
          size: 44,
          space: 20,
          grid: { stroke: faint, width: 1 },
          ...(isCost ? { values: (_, values) => values.map((it) => `$${it}`) } : { incrs: WHOLE_STEPS }),
        },
      ],
      series: [
        {},
        {
          stroke: own,
          fill: () => own().replace("rgb(", "rgba(").replace(")", ", 0.13)"),
          width: 1.5,
          points: { show: false },
          paths: uPlot.paths.stepped?.({ align: 1 }),
        },
      ],
      hooks: { setCursor: [() => this.annotate()], draw: [() => this.annotate()], setSelect: [(plot) => this.zoom(plot)] },
    };
  }

  /** @param {Plot} plot */
  zoom(plot) {
    const { left, width } = plot.select;
    const [from, to] = [this.timeAt(left), this.timeAt(left + width)];
    plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
    if (from < to) go({ from: stamp(from), to: stamp(to), last: "", at: "" });
  }

  annotate() {
    const { plot } = this;
    if (!plot) return;
    const index = plot.cursor.idx ?? -1;
    const { time, value } = index in plot.data[0] ? { time: plot.data[0][index], value: plot.data[1][index] } : this.chosen;
    this.value.textContent = typeof value === "number" ? this.kind.label(value) : "–";
    this.caption.textContent = moment(time);
    const left = plot.valToPos(this.chosen.time, "x");
    this.marker.hidden = !(left >= 0 && left < plot.over.clientWidth - 1);
    this.marker.style.left = `${left}px`;
  }
}

/**
 * @param {number} time
 * @param {number} step
 */
const tick = (time, step) => (step >= DAY || time % DAY === 0 ? day(time) : clock(time).slice(0, step < 60_000 ? 8 : 5));

const charts = KINDS.map((kind) => new Chart(kind));

/**
 * @param {import("./api.js").Series} series
 * @param {number} knownFrom Before this, retention has left only decisions.
 */
export function showSeries(series, knownFrom) {
  const known = (/** @type {number} */ value, /** @type {number} */ at) => (series.times[at] < knownFrom ? null : value);
  charts.forEach((chart) => chart.plot.setData([series.times, series[chart.kind.measure].map(known)]));
}

/**
 * Marks a moment, and takes its figures from the fleet, which is exact where the charts are sampled.
 * @param {number} time
 * @param {import("./api.js").Fleet} fleet
 */
export function markMoment(time, fleet) {
  const managed = fleet.nodes.filter((node) => node.node_pool !== null);
  const values = {
    hourly_cost: managed.reduce((sum, node) => sum + (node.hourly_price ?? 0), 0),
    nodes: managed.length,
    pending_pods: Object.values(fleet.pending).reduce((sum, pods) => sum + pods, 0),
  };
  for (const chart of charts) {
    chart.chosen = { time, value: values[chart.kind.measure] };
    chart.annotate();
  }
}

export function repaintCharts() {
  charts.forEach((chart) => chart.plot.redraw());
}
