// Every job, waiting or long ended: searching, sorting and paging.
import { ask, asMistake, me, Refusal } from "./api.js";
import { nameCell, needsCell, reasonCell, startCell, UNFINISHED } from "./cells.js";
import { h } from "./dom.js";
import { clock, number, sentence, span, text } from "./format.js";
import { buttons } from "./own.js";
import { ownerCell } from "./owners.js";
import { emptyState, panel, searchBox, select, stateBadge, table } from "./parts.js";
import { addressOf } from "./place.js";

const PAGE = 50, TASKS_PAGE = 20;
const STATES = ["done", "failed", "cancelled", "running", "paused", "pending", "held"];
const STATE_CHOICES = [["", "any"], [UNFINISHED, "unfinished"], ["pending,held", "waiting"], ["running,paused", "running"],
  ["done,failed,cancelled", "ended"], ["done"], ["failed"], ["cancelled"]];
/** Each heading that sorts, with the way that it goes first. @type {Record<string, string | undefined>} */
const SORTS = { Job: "name", Owner: "user", State: "state", Submitted: "-id", Ended: "-ended" };

/** @param {Fields} fields */
function wordsOf({ q, state, mine }) {
  return [state && `state:${state}`, mine && me && `user:"${text(me.user)}"`, q].filter(Boolean).join(" ");
}

/** @param {Record<string, number>} counts */
function progress(counts) {
  const present = STATES.filter((state) => counts[state]);
  return [h("div.progress", { "aria-hidden": "true" }, present.map((state) => h(`span.${state}`, { "--part": counts[state] }))),
    present.map((state) => `${number(counts[state])} ${state}`).join(", ")];
}

/** @param {Sweep} sweep @param {Fields} fields */
function sweepName({ id, last_id: last, name, matched }, fields) {
  const isOpen = fields.open === String(id), all = last - id + 1;
  const href = addressOf("jobs", { ...fields, open: isOpen ? "" : id, tasks: "" });
  return [h("a.job.sweep", { href, "aria-expanded": String(isOpen), "data-focus": `sweep ${id}` },
    h("span.id", {}, `${id}–${last} `), text(name)),
    h("div.quiet", {}, matched < all ? `${number(matched)} of its ${number(all)} jobs match` : `a sweep of ${number(all)} jobs`)];
}

/** @param {Tile} job @param {Scene} scene */
function news(job, scene) {
  if (job.state === "pending" || job.state === "held")
    return [startCell(job, scene), h("div", {}, job.sweep && `job ${job.id} `, reasonCell(job, true))];
  const ran = job.run_seconds != null && `${job.ended_at ? "ran" : "has run"} for ${span(job.run_seconds)}`;
  return [ran, job.reason?.code !== "cancelled" && text(job.reason?.text)].filter(Boolean).join("; ");
}

/** @param {Tile} job @param {Scene} scene @param {Fields} fields @returns {Row} */
function jobRow(job, scene, fields) {
  const { sweep } = job;
  return { key: sweep ? `${sweep.id}_` : job.id, cells: [
    sweep ? sweepName(sweep, fields) : nameCell(job), ownerCell(job),
    sweep ? progress(sweep.counts) : stateBadge(job.state), needsCell(job), clock(job.submitted_at, scene.now),
    !sweep && job.ended_at && clock(job.ended_at, scene.now),
    [(!sweep || job.state === "pending") && news(job, scene), buttons(job)],
  ] };
}

/** @param {Row[]} rows @param {(heading: string) => Child} [head] */
const jobTable = (rows, head) => h("div.jobs", {}, table(["Job", "Owner", "State", "Needs", "Submitted", "Ended", "Latest"], rows, head));

/** @param {string} heading @param {Fields} fields */
function sortingHead(heading, fields) {
  const first = SORTS[heading], sort = String(fields.sort ?? "-id"), key = sort.replace("-", "");
  if (!first) return heading;
  const current = first.replace("-", "") === key, descends = sort.startsWith("-");
  return h("a.sort", { href: addressOf("jobs", { ...fields, page: "", sort: !current ? first : descends ? key : `-${key}` }),
    "aria-current": current && "true" }, heading, current && (descends ? " ↓" : " ↑"));
}

/** @param {Fields} fields @param {"page" | "tasks"} field @param {number} size */
const offsetOf = (fields, field, size) => size * Math.max(0, (Math.floor(Number(fields[field])) || 1) - 1);

/** @param {Found} found @param {Fields} fields @param {"page" | "tasks"} field @param {number} size */
function pager({ total, jobs }, fields, field, size) {
  const offset = offsetOf(fields, field, size), page = offset / size + 1;
  /** @param {number} to @param {string} words */
  const link = (to, words) => h("a", { href: addressOf("jobs", { ...fields, [field]: to > 1 && to }), "data-key": words }, words);
  return h("nav.pager", { "aria-label": field === "page" ? "Pages" : "Pages of the sweep" },
    h("span.quiet", {}, jobs.length ? `${number(offset + 1)}–${number(offset + jobs.length)} of ${number(total)}` : ""),
    page > 1 && link(Math.min(page - 1, Math.ceil(total / size)), "Previous"), offset + size < total && link(page + 1, "Next"));
}

/** @param {Found} found @param {Scene} scene @param {Fields} fields */
async function rowsOf({ jobs }, scene, fields) {
  const rows = jobs.map((job) => jobRow(job, scene, fields));
  const at = jobs.findIndex(({ sweep }) => sweep && String(sweep.id) === fields.open);
  if (at < 0) return rows;
  /** @type {Found} */
  const tasks = await ask("jobs", { q: wordsOf(fields), sweep: fields.open, sort: fields.sort ?? "id",
    offset: offsetOf(fields, "tasks", TASKS_PAGE), limit: TASKS_PAGE });
  rows.splice(at + 1, 0, ...tasks.jobs.map((job) => ({ ...jobRow(job, scene, fields), key: `task ${job.id}`, kind: "task" })),
    ...tasks.total > TASKS_PAGE ? [{ key: "tasks", kind: "task", cells: [pager(tasks, fields, "tasks", TASKS_PAGE)] }] : []);
  return rows;
}

/** @param {Scene} scene @param {Place} place */
export async function jobsView(scene, { fields }) {
  /** @type {Found | Refusal} */
  const found = await ask("jobs", { q: wordsOf(fields), fold: !fields.sweep && 1, sweep: fields.sweep, sort: fields.sort,
    offset: offsetOf(fields, "page", PAGE), limit: PAGE }).catch(asMistake);
  const form = h("form", { "data-view": "jobs", role: "search" }, searchBox(String(fields.q ?? "")),
    select("state", "State", STATE_CHOICES, String(fields.state ?? "")),
    !!fields.sweep && h("a.more", { href: addressOf("jobs", { ...fields, sweep: "" }) }, `Only the sweep ${fields.sweep}_ ✕`),
    me && select("mine", "Whose", [["", "everybody's"], ["1", "yours"]], String(fields.mine ?? "")));
  if (found instanceof Refusal) return panel("Jobs", "", form, h("p.note", {}, sentence(found.message)));
  const none = wordsOf(fields) ? "No job has all of that. A word may be a part of a name; user:, tag: and project: take a whole one."
    : "There have been no jobs yet.";
  return panel("Jobs", found.total > 0 && pager(found, fields, "page", PAGE), form,
    found.total ? jobTable(await rowsOf(found, scene, fields), (heading) => sortingHead(heading, fields)) : emptyState(none),
    found.total > PAGE && found.jobs.length > 10 && pager(found, fields, "page", PAGE));
}
