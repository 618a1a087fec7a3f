// Past jobs, running jobs up to their limits, reservations and bookings, on a row for each card.
import { ask } from "./api.js";
import { h } from "./dom.js";
import { clock, counted, moment, percent, roughly, span, text } from "./format.js";
import { ownerBadges } from "./owners.js";
import { emptyState, panel, patchOf, picker } from "./parts.js";

const PERIODS = ["10m", "1h", "6h", "1d", "7d", "30d"];
const FUTURE = 1 / 3; // of the period
const LANES_MAX = 24;
const MINUTE = 60000, DAY = 1440 * MINUTE;
const TICKS = [2, 15, 120, 360, 2880, 10080].map((minutes) => minutes * MINUTE);

/**
 * Something on one or more rows. It is solid up to `until`, and may go on to `limit`. `from` is Infinity if it is not known.
 * @typedef {{job?: Owned, label: string, cards: number[], from: number, until: number, limit: number, kind: string,
 *   detail: string, everywhere?: boolean, busy?: number}} Bar
 * @typedef {{now: number, since: number, end: number, place: (time: number) => number}} Scale
 */

/** @param {Owned} job */
const labelOf = (job) => `${job.id} ${text(job.name)}`;

/** @param {Attempt} job @param {number} now @param {number} [left] seconds, of its time limit @returns {Bar} */
function runBar(job, now, left = Infinity) {
  const from = Date.parse(job.started_at ?? ""), until = job.ended_at ? Date.parse(job.ended_at) : now;
  // A paused job's time limit stands still, so there is no telling when it ends.
  const cause = job.ended_at ? job.ended_by?.replaceAll("_", " ")
    : job.state === "paused" ? "it is paused" : left === Infinity && "it has no time limit";
  return {
    job, label: labelOf(job), from, until, cards: job.granted?.gpus.map(({ index }) => index) ?? [],
    limit: job.ended_at ? until : cause ? Infinity : until + 1000 * Math.max(0, left),
    kind: job.ended_at ? (cause ? "cut" : "past") : cause ? "live.endless" : "live",
    detail: `${job.ended_at ? "lasted" : "has lasted"} ${span((until - from) / 1000)}${cause ? `; ${cause}` : ""}`,
  };
}

/** @param {Merged} merged @param {number} now @returns {Bar} */
function mergedBar({ gpu, from, until, runs, busy, outside }, now) {
  const label = outside ? "used outside tessel" : counted(runs, "short run");
  const end = Math.min(Date.parse(until), now); // the scene may be a little older
  return { label, cards: gpu == null ? [] : [gpu], from: Date.parse(from), until: end, limit: end, busy,
    kind: outside ? "merged.outside" : "merged", detail: gpu == null ? "" : `${percent(busy)} of the time` };
}

/** With no time limit to say when, it is placed by the estimate, or else beyond the edge.
 * @param {Tile} job @param {string} now @returns {Bar} */
function reservedBar(job, now) {
  const due = job.due_at ?? job.reason?.estimated_start, from = due ? Date.parse(due) : Infinity;
  const until = from + 1000 * (job.needs.time_seconds ?? Infinity);
  const when = !due ? "when jobs with no near time limit have ended"
    : `${job.reason?.expected_start ? "is promised a start by" : "should start about"} ${clock(due, now)}`;
  return { job, label: labelOf(job), cards: job.gpus ?? [], from, until: from, limit: until,
    kind: job.reason?.expected_start ? "reserved.promised" : "reserved", detail: `${text(job.needs_text)}; ${when}` };
}

/** @param {Period} period @param {string} now @returns {Bar} */
function bookedBar({ name, kind, from, until, gpus, part, reason }, now) {
  const limit = until ? Date.parse(until) : Infinity;
  return { label: kind === "maintenance" ? kind : name, cards: gpus, from: Date.parse(from), until: limit, limit, kind: `booked.${kind}`,
    everywhere: part === "machine",
    detail: [`${clock(from, now)} to ${until ? clock(until, now) : "its end"}`, text(reason)].filter(Boolean).join(": ") };
}

/** Maintenance is among the periods; a drain with no end is only on its cards. @param {Card} card @returns {Bar[]} */
function drainedBars({ index, drain }) {
  return !drain || drain.booking ? [] : [{ label: "drained", cards: [index], from: drain.since ? Date.parse(drain.since) : 0,
    until: Infinity, limit: Infinity, kind: "booked.drained", detail: text(drain.reason) }];
}

/** It has no known end. Its past is on record only if it counts against somebody.
 * @param {Card} card @param {string} now @returns {Bar[]} */
function outsiderBars({ index, outside }, now) {
  return outside.length ? [{ label: "in use outside tessel", cards: [index], from: Date.parse(now), until: Date.parse(now),
    limit: Infinity, kind: "outsider.endless", detail: "" }] : [];
}

/** The scene is the fresher of the two. @param {Scene} scene @param {Timeline} timeline */
function runBars(scene, timeline) {
  const now = Date.parse(scene.now), madeAt = Date.parse(timeline.since) + 1000 * timeline.step_seconds * timeline.cpus.allocated.length;
  const known = new Set(timeline.attempts.map((job) => `${job.id} ${job.started_at}`));
  const fresh = [...scene.ended.filter((job) => Date.parse(job.ended_at ?? "") >= madeAt), ...scene.running].filter((job) =>
    job.started_at && (job.needs.on ?? "local") === "local" && !known.has(`${job.id} ${job.started_at}`));
  return [...timeline.attempts.map((job) => runBar(job, now)), ...timeline.merged.map((each) => mergedBar(each, now)),
    ...fresh.map((job) => runBar({ ...job, ended_by: job.ended_at && job.reason?.code }, now,
      (job.limit_seconds ?? Infinity) - (job.run_seconds ?? 0)))];
}

/** @param {Bar} bar */
function attributesOf({ job, label, detail }) {
  return job ? { ...patchOf(job, detail), tabindex: 0 } : { title: detail ? `${label}: ${detail}` : label };
}

/** @param {Bar} bar @param {number} lane @param {Scale} scale */
function drawBar(bar, lane, { place }) {
  const left = place(bar.from), width = place(bar.limit) - left;
  return h(`${bar.job ? "a" : "div"}.span.${bar.kind}`, {
    ...attributesOf(bar), "data-key": `${bar.label} ${bar.kind.startsWith("reserved") || bar.from}`, "--busy": bar.busy,
    "--left": left, "--part": width, "--used": width ? (place(bar.until) - left) / width : 1, "--lane": lane,
  }, h("span", {}, bar.label));
}

/** The first booking and reservation that begin past the edge. @param {Bar[]} bars @param {Scale} scale */
function drawBeyond(bars, { now }) {
  return h("div.beyond", {}, [bars.find(({ job }) => job), bars.find(({ job }) => !job)].map((bar) => bar &&
    h(`${bar.job ? "a" : "div"}.${bar.kind}`, { ...attributesOf(bar), "data-key": bar.label }, h("span", {}, bar.label),
      bar.from === Infinity ? "later" : `in ${roughly((bar.from - now) / 1000)}`)));
}

/** @param {string} label @param {Bar[]} bars @param {Scale} scale @param {boolean} hasMargin */
function drawRow(label, bars, scale, hasMargin) {
  /** @type {number[]} */
  const ends = [];
  let crowded = 0;
  const drawn = bars.filter(({ from }) => from < scale.end).map((bar) => {
    const free = ends.findIndex((end) => end <= bar.from), lane = free < 0 ? ends.length : free;
    if (lane >= LANES_MAX && bar.job && !bar.cards.length) return void crowded++;
    ends[lane] = bar.limit;
    return drawBar(bar, lane, scale);
  });
  return h("div.row", { "data-key": label },
    h("div.label", {}, label, crowded > 0 && h("div.quiet", {}, `${crowded} more at once`)),
    h("div.track", { "--lanes": Math.max(1, ends.length) }, drawn),
    hasMargin && drawBeyond(bars.filter(({ from }) => from >= scale.end), scale));
}

/** @param {Scale} scale @param {boolean} hasMargin */
function axis({ since, end, place }, hasMargin) {
  const step = TICKS.find((each) => (end - since) / each <= 7) ?? DAY;
  const zone = new Date(end).getTimezoneOffset() * MINUTE, ticks = [];
  for (let at = Math.ceil((since - zone) / step) * step + zone; at < end; at += step)
    if (place(at) > 0.03 && place(at) < 0.97)
      ticks.push(h("span", { "--left": place(at) }, moment(at, step >= DAY ? "day" : "time")));
  return h("div.row", {}, h("div.label", {}), h("div.axis", {}, ticks), hasMargin && h("div.beyond.quiet", {}, "Later →"));
}

/** @param {Scene} scene @param {Place} place */
export async function timelineView(scene, { argument }) {
  const period = PERIODS.includes(argument) ? argument : "1h";
  /** @type {Timeline} */
  const timeline = await ask("timeline", { period });
  const now = Date.parse(scene.now), length = 1000 * timeline.step_seconds * timeline.cpus.allocated.length;
  const since = now - length, end = now + FUTURE * length;
  /** @type {Scale} */
  const scale = { now, since, end, place: (time) => Math.max(0, Math.min(1, (time - since) / (end - since))) };
  const bars = [...runBars(scene, timeline), ...scene.reservations.map((job) => reservedBar(job, scene.now)),
    ...scene.periods.map((each) => bookedBar(each, scene.now)),
    ...scene.gpus.flatMap((card) => [...drainedBars(card), ...outsiderBars(card, scene.now)])]
    .filter(({ limit }) => limit > since).sort((a, b) => a.from - b.from || 0);
  const choice = picker("Period", PERIODS.map((words) => ({ words, href: `#/timeline/${words}`, current: words === period })));
  if (!bars.length) return panel("Timeline", choice, emptyState("No job has run in this period.", "tessel submit sleep 60"));
  const plain = bars.filter((bar) => !bar.cards.length || bar.everywhere), hasMargin = bars.some(({ from }) => from >= end);
  return panel("Timeline", choice,
    h(`div.timeline${hasMargin ? ".margin" : ""}`, { "--now": scale.place(now) }, axis(scale, hasMargin),
      scene.gpus.map(({ index }) => drawRow(`GPU ${index}`, bars.filter((bar) => bar.cards.includes(index)), scale, hasMargin)),
      plain.length > 0 && drawRow(scene.gpus.length ? "No GPU" : "Jobs", plain, scale, hasMargin)),
    h("div.aside.below", {}, ownerBadges(bars.flatMap(({ job }) => job ?? [])),
      "The line is now. Past it, a job may run up to its time limit, and one that fades has none. An outline is a reservation, " +
      "solid if its start is promised. Stripes are bookings, maintenance and drains. A run with a red end did not succeed. " +
      "Grey stands for runs too short to draw, and red for use outside tessel."));
}
