// One job: its story, its curves and advice.
import { ask } from "./api.js";
import { jobTags, startCell } from "./cells.js";
import { chart } from "./charts.js";
import { h } from "./dom.js";
import { between, moment, number, percent, size, span, text } from "./format.js";
import { buttons, isMine, ownParts } from "./own.js";
import { ownerCell } from "./owners.js";
import { emptyState, panel, prose, stateBadge, table } from "./parts.js";
import { addressOf } from "./place.js";

/** @param {string | null} time */
const when = (time) => time && moment(Date.parse(time), "both");

/** @param {Job} job @param {Reason} reason */
function story({ id, state }, reason) {
  const start = state === "failed" ? "failed: " : state !== "cancelled" ? "" : reason.code === "cancelled" ? "was " : "was cancelled: ";
  return `Job ${id} ${start}${text(reason.text)}`;
}

/** @param {Job} job @param {Scene} scene @param {[string, Child][]} own */
function facts(job, scene, own) {
  const { cpu_seconds: cpu, mem_peak: peak, gpu_util: util } = job.used;
  const used = [cpu != null && `${span(cpu)} of CPU time`, peak != null && `${size(peak)} at most`,
    util != null && `GPUs ${percent(util)} busy`];
  /** @type {[string, Child][]} */
  const rows = [
    ["Starts", !!(job.reason?.expected_start ?? job.reason?.estimated_start) && startCell(job, scene)],
    ["Sweep", !!job.array_id && h("a.more", { href: addressOf("jobs", { sweep: job.array_id }) }, `task ${job.task} of ${job.array_id}_`)],
    ["Owner", ownerCell(job)], ["Needs", text(job.needs_text)], ["Tags", job.tags.map(text).join(", ")],
    ["Cards", job.granted?.gpus.map(({ index }) => `#${index}`).join(" ")], ["Partition", job.granted?.partition],
    ["Submitted", when(job.submitted_at)], ["Waited", job.waited_seconds != null && span(job.waited_seconds)],
    ["Ran", job.run_seconds != null && span(job.run_seconds)], ["Ended", when(job.ended_at)],
    ["Used", used.filter(Boolean).join(", ")], ["Output", !isMine(job) && job.started_at && h("code", {}, `tessel logs ${job.id}`)],
  ];
  return h("dl", {}, [...rows, ...own].filter(([, value]) => value).map(([name, value]) =>
    h("div", { "data-key": name }, h("dt", {}, name), h("dd", {}, value))));
}

/** @param {Job} job */
function curves(job) {
  const cardMemory = job.granted?.gpus.reduce((sum, card) => sum + card.mem, 0) ?? 0;
  const kinds = [
    { key: "cpus", title: "CPUs", held: job.needs.cpus, words: number },
    { key: "mem", title: "Memory", held: job.needs.mem, words: size },
    { key: "gpu_util", title: "GPUs busy", held: 1, words: percent },
    { key: "gpu_mem", title: "GPU memory", held: cardMemory, words: size },
  ];
  const charts = kinds.map(({ key, title, held, words }) => {
    const { values: used = [], step_seconds: step = 1 } = job.series[key] ?? {};
    const labels = used.map((_, at) => span(at * step)), allocated = used.map(() => held || null);
    return used.some((value) => value != null) && chart(title, { labels, used, allocated, top: held, words });
  });
  if (charts.some(Boolean)) return h("div.charts", {}, charts);
  return emptyState(job.ended_at ? "It has no samples: it was too short, or they have been removed."
    : "Its first samples come in a few seconds.");
}

/** @param {Job} job @param {string} now */
function attempts(job, now) {
  return table(["Attempt", "Started", "Lasted", "Outcome"], job.attempts.map((each) => ({ key: each.attempt, cells: [
    [String(each.attempt), isMine(job) && [" · ", h("a.more", {
      href: addressOf(`job/${job.id}`, { attempt: each.attempt < job.attempts.length && each.attempt }) }, "its output")]],
    when(each.started_at), between(each.started_at, each.ended_at ?? now),
    text(each.reason?.text) || (each.ended_at ? "succeeded" : "runs"),
  ] })));
}

/** @param {Scene} scene @param {Place} place */
export async function jobView(scene, { argument, fields }) {
  /** @type {Job} */
  const job = await ask(`job/${encodeURIComponent(argument)}`), own = await ownParts(job, fields);
  return [
    h("section.panel", {},
      h("div.heading", {},
        h("h1", {}, h("span.id", {}, `${job.id} `), text(job.name), " ", stateBadge(job.state), jobTags(job)), buttons(job)),
      job.reason && h("p", {}, prose(story(job, job.reason))),
      facts(job, scene, own.facts),
      job.advice && h("p.note", {}, job.advice.text)),
    job.attempts.length > (job.started_at ? 1 : 0) && panel("Attempts", "", attempts(job, scene.now)),
    own.logs,
    job.started_at && panel("Allocated beside used", "", curves(job)),
  ];
}
