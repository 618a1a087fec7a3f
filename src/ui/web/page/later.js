// What the view Now does without.
import { jobView } from "./job.js";
import { jobsView } from "./jobs.js";
import { quotasView } from "./quotas.js";
import { timelineView } from "./timeline.js";
import { usageView } from "./usage.js";

export { drawCharts } from "./charts.js";
export { act } from "./own.js";

/** @type {Map<string, View>} */
export const VIEWS = new Map(Object.entries({
  job: jobView, jobs: jobsView, timeline: timelineView, usage: usageView, quotas: quotasView,
}));
