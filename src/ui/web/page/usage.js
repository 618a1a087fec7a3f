// Allocated beside used over a period, and the jobs that wasted most.
import { chart } from "./charts.js";
import { h } from "./dom.js";
import { moment, number, percent, size, span } from "./format.js";
import { colourOf, ownerCell, ownerOf } from "./owners.js";
import { emptyState, jobLink, meter, panel, periodPicker, table } from "./parts.js";

/** @param {Scene} scene */
function kindsOf(scene) {
  return /** @type {const} */ ([
    { key: "cpus", title: "CPUs", top: scene.cpus.total, words: number },
    { key: "mem", title: "Memory", top: scene.mem.total, words: size },
    { key: "gpus", title: "GPUs", top: scene.gpus.length, words: number },
  ]).filter(({ top }) => top);
}

/** @param {Scene} scene @param {Timeline} timeline */
function curves(scene, timeline) {
  const step = 1000 * timeline.step_seconds, since = Date.parse(timeline.since);
  const labels = timeline.cpus.allocated.map((_, at) => moment(since + at * step, step > 3.6e6 ? "both" : "time"));
  return h("div.charts", {}, kindsOf(scene).map(({ key, title, top, words }) => {
    const efficiency = timeline.report.total.efficiency[key];
    return h("div", {}, chart(title, { labels, ...timeline[key], top, words }),
      h("p.quiet", {}, efficiency == null ? "Nothing allocated was measured." : `${percent(efficiency)} of what was allocated was used.`));
  }));
}

/** @param {Scene} scene @param {Timeline} timeline */
function waste(scene, timeline) {
  const kinds = kindsOf(scene);
  const rows = timeline.report.rows.filter((row) => row.waste_seconds > 0).map((row) => ({ key: row.job, cells: [
    jobLink(row.job, row.name), ownerCell(row), span(row.run_seconds),
    ...kinds.map(({ key }) => {
      const used = row.efficiency[key];
      return used != null && meter(used, percent(used), colourOf(ownerOf(row)));
    }),
    row.advice?.text,
  ] }));
  return rows.length > 0 && panel("Largest waste", "the part used of what each held",
    table(["Job", "Owner", "Ran", ...kinds.map(({ title }) => title), "Advice"], rows));
}

/** @param {Scene} scene @param {Timeline} timeline @param {string} period */
export function usageView(scene, timeline, period) {
  const content = timeline.report.total.jobs ? curves(scene, timeline)
    : emptyState("No job has run in this period.", "tessel submit -m 1G sleep 60");
  return [panel("Allocated beside used", periodPicker("usage", period), content), waste(scene, timeline)];
}
