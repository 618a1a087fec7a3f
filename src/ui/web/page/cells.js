// What the lists of jobs say of one.
import { h } from "./dom.js";
import { between, clock, counted, text } from "./format.js";
import { jobLink, prose } from "./parts.js";

export const UNFINISHED = "running,paused,pending,held";

/** @param {Tile} job */
export function jobTags(job) {
  const tags = [job.over_quota && "over quota", job.needs.booking && `in ${job.needs.booking}`,
    job.preemptions > 0 && (job.preemptions > 1 ? `preempted ${job.preemptions} times` : "preempted"),
    job.attempt > job.preemptions + 1 && counted(job.attempt, "attempt")];
  return tags.map((tag) => tag && [" ", h("span.tag", {}, tag)]);
}

/** @param {Tile} job */
export function nameCell(job) {
  return [jobLink(job.id, job.name), jobTags(job)];
}

/** It breaks only between its parts. @param {Tile} job */
export function needsCell(job) {
  return text(job.needs_text).replace(/(?<=\d) /g, "\u00a0");
}

/** The cause stands out from the details. Those of a promise are its caveats, so even a brief cell has them.
 * @param {Tile} job @param {boolean} [brief] */
export function reasonCell(job, brief) {
  const reason = text(job.reason?.text), [cause] = reason.split(/; |\. /);
  return [prose(cause), (!brief || !!job.reason?.expected_start) && h("span.quiet", {}, prose(reason.slice(cause.length)))];
}

/** A promise and an estimate differ in their words, and not only in their look. @param {Tile} job @param {Scene} scene */
export function startCell(job, { now, reservations }) {
  const due = job.reason?.expected_start, guess = job.reason?.estimated_start;
  if (due) return [h("span.promise", {}, `by ${clock(due, now)}`), h("span.quiet.caveat", {}, ` promised, within ${between(now, due)}`)];
  const kept = reservations.some(({ id }) => id === job.id);
  return [guess && h("span.estimate", {}, `in about ${between(now, guess)}`),
    (guess || kept) && h("span.quiet.caveat", {}, " ", [guess && "an estimate", kept && "room is kept"].filter(Boolean).join("; "))];
}
