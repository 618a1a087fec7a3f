// What `tessel web` adds for its user's own jobs: the command, the log, and buttons.
import { ask, me, post } from "./api.js";
import { h } from "./dom.js";
import { counted, logText, number, sentence, size, text } from "./format.js";
import { emptyState, panel } from "./parts.js";

/** @type {Record<string, {label: string, done: string, states: string[]}>} */
const ACTIONS = {
  hold: { label: "Hold", done: "held", states: ["pending"] },
  release: { label: "Release", done: "released", states: ["held"] },
  retry: { label: "Retry", done: "queued again", states: ["failed", "cancelled"] },
  cancel: { label: "Cancel", done: "cancelled", states: ["pending", "held", "running", "paused"] },
};

/** @param {Owner} job */
export const isMine = (job) => !!me && job.uid === me.uid;

/** Those that suit a job, or some task of a sweep. @param {Tile} job */
export function buttons(job) {
  const { sweep } = job, counts = sweep?.counts ?? { [job.state]: 1 };
  return isMine(job) && h("div.buttons", {}, Object.entries(ACTIONS).map(([action, { label, states }]) => {
    const count = states.reduce((sum, state) => sum + (counts[state] ?? 0), 0);
    const what = sweep ? `${counted(count, "job")} of ${text(sweep.name)}` : `job ${job.id}, ${text(job.name)}`;
    return count > 0 && h("button", {
      "data-key": action, "data-action": action, "data-job": sweep ? `${sweep.id}_` : job.id, "aria-label": `${label} ${what}`,
      "data-focus": `act ${job.id}`, "data-confirm": action === "cancel" && `Cancel ${what}?`,
    }, sweep ? `${label} ${number(count)}` : label);
  }));
}

/** Returns what to tell the user. @param {string} job its id, or a sweep's with "_" @param {string} action */
export async function act(job, action) {
  /** @type {{changed: number[], skipped: {id: number, text: unknown}[], warnings?: unknown[]}} */
  const { changed, skipped, warnings = [] } = await post(`own/${job}/${action}`);
  const subject = changed.length === 1 ? `job ${changed[0]} is` : `${counted(changed.length, "job")} are`;
  return [...skipped.length && !changed.length ? [] : [`${subject} ${ACTIONS[action].done}`],
    ...skipped.slice(0, 1).map((each) => `job ${each.id} is left as it was: ${text(each.text)}`),
    ...skipped.length > 1 ? [`so ${skipped.length > 2 ? "are" : "is"} ${number(skipped.length - 1)} more`] : [],
    ...warnings.map(text)].map(sentence).join(" ");
}

/** @param {string} title @param {Log} log @param {Job} job @param {number} attempt */
function logPanel(title, { path, problem, omitted, text: content }, job, attempt) {
  const lines = logText(content), isPresent = !!job.started_at && attempt === job.attempt;
  const command = `tessel logs ${job.id}${isPresent ? "" : ` --attempt ${attempt}`}`;
  return panel(isPresent && attempt === 1 ? title : `${title} of attempt ${attempt}`,
    [omitted > 0 && `without the first ${size(omitted)}`, h("code", {}, command)],
    problem ? emptyState(`${text(path)}: ${problem}.`)
      : lines ? h("pre.log", { tabindex: 0, role: "log", "aria-live": "off", "aria-label": title }, lines)
        : emptyState(job.ended_at || !isPresent ? "It printed nothing." : "It has printed nothing yet."));
}

/** @param {Job} job @param {Fields} fields @returns {Promise<{facts: [string, Child][], logs: Child}>} */
export async function ownParts(job, fields) {
  if (!isMine(job)) return { facts: [], logs: null };
  /** @type {{attempt: number, command: unknown, cwd: unknown, log: Log | null, error_log: Log | null}} */
  const { attempt, command, cwd, log, error_log: errors } = await ask(`own/${job.id}`, { attempt: fields.attempt });
  return {
    facts: [["Command", h("code", {}, text(command))], ["Folder", h("code", {}, text(cwd))]],
    logs: [log && logPanel("Output", log, job, attempt), errors && logPanel("Errors", errors, job, attempt)],
  };
}
