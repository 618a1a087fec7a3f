// Curves of allocated beside used. Chart.js is loaded only once a view has one.
import { h } from "./dom.js";

/**
 * @typedef {object} Plot
 * @property {string[]} labels
 * @property {Figure[]} used
 * @property {Figure[]} allocated
 * @property {number} top what the axis should reach
 * @property {(value: number) => string} words
 */

/** @type {Map<string, Plot>} */
const wanted = new Map();
/** @type {Map<HTMLCanvasElement, import("chart.js").Chart<"line", Figure[], string>>} */
const drawn = new Map();
/** @type {Promise<unknown> | undefined} */
let loading;
/** The curves that the reader has hidden, as "title: label". */
const hidden = new Set(JSON.parse(sessionStorage.getItem("hidden") ?? "[]"));

/** A place for it; drawCharts() fills those that are on the page. @param {string} title @param {Plot} plot */
export function chart(title, plot) {
  wanted.set(title, plot);
  const canvas = h("canvas", { role: "img", "aria-label": `${title}: allocated and used, over time`, "data-key": title });
  return h("figure", { "data-key": title }, h("figcaption", {}, title), h("div.plot", {}, canvas));
}

/** @param {string} name */
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

/** @param {string} title @param {Plot} plot */
function dataOf(title, { labels, used, allocated }) {
  /** @param {string} label @param {Figure[]} data @param {string} line @param {string} opacity */
  const curve = (label, data, line, opacity) => ({
    label, data, borderColor: line, backgroundColor: line + opacity, fill: true, borderWidth: 1.5, hidden: hidden.has(`${title}: ${label}`),
    // A value between two gaps has no line.
    pointRadius: data.map((_, at) => (data[at - 1] == null && data[at + 1] == null ? 3 : 0)),
  });
  const curves = [curve("used", used, colour("accent"), "99"), curve("allocated", allocated, colour("faint"), "33")];
  return { labels, datasets: curves.filter(({ data }) => data.some((value) => value != null)) };
}

/** @param {string} curve */
function toggle(curve) {
  if (!hidden.delete(curve)) hidden.add(curve);
  sessionStorage.setItem("hidden", JSON.stringify([...hidden]));
  drawCharts();
}

/** @param {string} title @param {Plot} plot @returns {import("chart.js").ChartOptions<"line">} */
function optionsOf(title, { top, words }) {
  const color = colour("quiet");
  return {
    animation: false, maintainAspectRatio: false, interaction: { mode: "index", intersect: false },
    scales: {
      x: { grid: { display: false }, ticks: { color, maxTicksLimit: 5, maxRotation: 0, autoSkipPadding: 16 } },
      y: { min: 0, suggestedMax: top, grid: { color: colour("line") },
        ticks: { color, stepSize: top / 4 || undefined, maxTicksLimit: 7, callback: (value) => words(Number(value)) } },
    },
    plugins: {
      legend: { align: "end", labels: { color, boxWidth: 10, boxHeight: 10 }, onClick: (_, { text }) => toggle(`${title}: ${text}`) },
      tooltip: { callbacks: { label: (point) => `${point.dataset.label}: ${words(point.parsed.y)}` } },
    },
  };
}

export async function drawCharts() {
  for (const [canvas, old] of drawn) if (!canvas.isConnected && drawn.delete(canvas)) old.destroy();
  if (!document.querySelector("canvas")) return;
  await (loading ??= new Promise((resolve) => {
    const script = document.head.appendChild(h("script", { src: "chart.min.js" }));
    script.addEventListener("load", resolve);
    script.addEventListener("error", () => resolve((loading = undefined)));
  }));
  for (const canvas of document.querySelectorAll("canvas")) {
    const title = canvas.dataset.key ?? "", plot = wanted.get(title), old = drawn.get(canvas);
    if (!plot) continue;
    const settings = { data: dataOf(title, plot), options: optionsOf(title, plot) };
    if (old) Object.assign(old, settings).update();
    else drawn.set(canvas, new Chart(canvas, { type: "line", ...settings }));
  }
}
