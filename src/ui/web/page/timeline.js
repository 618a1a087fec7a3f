// Past jobs, running jobs up to their limits, and reservations, on a row for each card.
import { h } from "./dom.js";
import { counted, moment, span, text } from "./format.js";
import { ownerBadge, ownerOf } from "./owners.js";
import { emptyState, panel, patchOf, periodPicker } from "./parts.js";

const FUTURE = 1 / 3; // of the period
const LANES_MAX = 24;
const MINUTE = 60000, DAY = 1440 * MINUTE;
const TICKS = [2, 15, 120, 360, 2880, 10080].map((minutes) => minutes * MINUTE);

/** @typedef {{job: Owned, cards: number[], from: number, until: number, limit: number, kind: string, detail: string}} Bar */
/** @typedef {(time: number) => number} Scale */

/** @param {Attempt} job @param {number} now @param {number} [left] seconds, of its time limit @returns {Bar} */
function barOf(job, now, left) {
  const from = Date.parse(job.started_at ?? ""), until = job.ended_at ? Date.parse(job.ended_at) : now;
  const cause = job.ended_by?.replaceAll("_", " ");
  return {
    job, from, until, cards: job.granted?.gpus.map(({ index }) => index) ?? [],
    limit: left && !job.ended_at ? until + 1000 * Math.max(0, left) : until,
    kind: !job.ended_at ? "live" : cause ? "cut" : "past",
    detail: `${job.ended_at ? "lasted" : "has lasted"} ${span((until - from) / 1000)}${cause ? `; ${cause}` : ""}`,
  };
}

/** @param {Tile} job @param {number} now @param {number} end @returns {Bar} */
function reservedBar(job, now, end) {
  const due = job.due_at ? Date.parse(job.due_at) : now, seconds = job.needs.time_seconds;
  const until = job.due_at && seconds ? due + 1000 * seconds : end;
  const when = job.due_at ? `starts by ${moment(due, "both")}` : "starts when jobs with no time limit end";
  // One that is due beyond the edge still shows there.
  const from = Math.min(due, end - (end - now) / 4);
  return { job, cards: [], from, until, limit: until, kind: "reserved", detail: `${text(job.needs_text)}; ${when}` };
}

/** The scene is the fresher of the two. @param {Scene} scene @param {Timeline} timeline @param {number} since */
function allBars(scene, timeline, since) {
  const now = Date.parse(scene.now);
  const known = new Set(timeline.attempts.map((job) => `${job.id} ${job.started_at}`));
  const fresh = [...scene.ended, ...scene.running].filter((job) =>
    job.started_at && (job.needs.on ?? "local") === "local" && !known.has(`${job.id} ${job.started_at}`));
  return [...timeline.attempts.map((job) => barOf(job, now)),
    ...fresh.map((job) => barOf({ ...job, ended_by: job.ended_at && job.reason?.code }, now,
      (job.needs.time_seconds ?? 0) - (job.run_seconds ?? 0)))]
    .filter((bar) => bar.until > since).sort((a, b) => a.from - b.from);
}

/** @param {Bar} bar @param {number} lane @param {Scale} place */
function drawBar(bar, lane, place) {
  const left = place(bar.from), width = place(bar.limit) - left;
  return h(`a.span.${bar.kind}`, {
    ...patchOf(bar.job, bar.detail), tabindex: 0, "data-key": `${bar.job.id} ${bar.kind === "reserved" || bar.from}`,
    "--left": left, "--part": width, "--used": width ? (place(bar.until) - left) / width : 1, "--lane": lane,
  }, h("span", {}, `${bar.job.id} ${text(bar.job.name)}`));
}

/** @param {string} label @param {Bar[]} bars @param {Scale} place */
function drawRow(label, bars, place) {
  /** @type {number[]} */
  const ends = [];
  let crowded = 0;
  const drawn = bars.map((bar) => {
    const free = ends.findIndex((end) => end <= bar.from), lane = free < 0 ? ends.length : free;
    if (lane === LANES_MAX) return void crowded++;
    ends[lane] = bar.limit;
    return drawBar(bar, lane, place);
  });
  return h("div.row", { "data-key": label },
    h("div.label", {}, label, crowded > 0 && h("div.quiet", {}, `${crowded} not drawn`)),
    h("div.track", { "--lanes": Math.max(1, ends.length) }, drawn));
}

/** @param {number} since @param {number} end @param {Scale} place */
function axis(since, end, place) {
  const step = TICKS.find((each) => (end - since) / each <= 7) ?? DAY;
  const zone = new Date(end).getTimezoneOffset() * MINUTE, ticks = [];
  for (let at = Math.ceil((since - zone) / step) * step + zone; at < end; at += step)
    if (place(at) > 0.03 && place(at) < 0.97)
      ticks.push(h("span", { "--left": place(at) }, moment(at, step >= DAY ? "day" : "time")));
  return h("div.row", {}, h("div.label", {}), h("div.axis", {}, ticks));
}

/** @param {Scene} scene @param {Timeline} timeline @param {string} period */
export function timelineView(scene, timeline, period) {
  const now = Date.parse(scene.now), length = 1000 * timeline.step_seconds * timeline.cpus.allocated.length;
  const since = now - length, end = now + FUTURE * length, bars = allBars(scene, timeline, since);
  /** @type {Scale} */
  const place = (time) => Math.max(0, Math.min(1, (time - since) / (end - since)));
  const reserved = scene.reservations.map((job) => reservedBar(job, now, end));
  const plain = bars.filter((bar) => !bar.cards.length), picker = periodPicker("timeline", period);
  if (!bars.length) return panel("Timeline", picker, emptyState("No job has run in this period.", "tessel submit sleep 60"));
  return panel("Timeline", picker,
    h("div.timeline", { "--now": place(now) }, axis(since, end, place),
      reserved.length > 0 && drawRow("Reserved", reserved, place),
      scene.gpus.map(({ index }) => drawRow(`GPU ${index}`, bars.filter((bar) => bar.cards.includes(index)), place)),
      plain.length > 0 && drawRow(scene.gpus.length ? "No GPU" : "Jobs", plain, place)),
    h("div.aside.below", {}, [...new Set([...bars, ...reserved].map((bar) => ownerOf(bar.job)))].map(ownerBadge),
      "The line is now. Past it, a job may run up to its time limit. A red end did not succeed.",
      timeline.omitted > 0 && ` The ${counted(timeline.omitted, "shortest run")} are left out.`));
}
