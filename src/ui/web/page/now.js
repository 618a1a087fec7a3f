// The first view: what is free, who holds the rest, whether they use it, and whose turn it is.
import { me } from "./api.js";
import { nameCell, needsCell, reasonCell, startCell, UNFINISHED } from "./cells.js";
import { h } from "./dom.js";
import { between, clock, counted, number, percent, size, span, text } from "./format.js";
import { machineMap } from "./map.js";
import { colourOf, ownerCell } from "./owners.js";
import { emptyState, figure, meter, panel, prose, searchBox, stateBadge, table } from "./parts.js";
import { addressOf } from "./place.js";

const RUNNING_SHOWN = 100, PERIODS_SHOWN = 5;

/** @param {Scene} scene */
function summary({ cpus, mem, gpus, counts }) {
  return h("div.figures", {},
    figure("CPUs free", number(cpus.free), `of ${number(cpus.total)}`),
    figure("Memory free", size(mem.free), `of ${size(mem.total)}`),
    gpus.length > 0 && figure("GPUs free", String(gpus.filter(({ state }) => state === "free").length), `of ${gpus.length}`),
    figure("Jobs waiting", number(counts.pending + counts.held),
      `beside ${number(counts.running)} running${counts.paused ? `, ${number(counts.paused)} paused` : ""}`));
}

/** @param {Tile} job @param {Scene} scene */
function waitingRow(job, scene) {
  const namesakes = addressOf("jobs", { q: `user:"${text(job.user)}" name:"${text(job.name)}"`, state: "pending,held" });
  return { key: job.id, cells: [
    [nameCell(job), !!job.more && h("div", {}, h("a.more", { href: namesakes }, `and ${number(job.more)} more of this name`))],
    ownerCell(job), needsCell(job), span(job.waited_seconds ?? 0), startCell(job, scene), reasonCell(job),
  ] };
}

/** @param {Tile} job */
function useCells(job) {
  const colour = colourOf(job), { cpus, mem } = job.needs;
  const { cpus: busy = null, mem: touched = null, gpu_util: util = null } = job.using ?? {};
  const cards = job.granted?.gpus.map(({ index, share }) => (share < 1 ? `${percent(share)} of #${index}` : `#${index}`)).join(" ");
  return [
    job.state !== "paused" && meter(busy && busy / cpus, `${busy == null ? "–" : number(busy)} / ${number(cpus)}`, colour),
    mem ? meter(touched && touched / mem, `${touched == null ? "–" : size(touched)} / ${size(mem)}`, colour)
      : touched != null && size(touched),
    cards && (util == null ? cards : meter(util, `${percent(util)} · ${cards}`, colour)),
  ];
}

/** @param {Tile} job @param {Scene} scene */
function runningRow(job, scene) {
  const limit = job.limit_seconds;
  return { key: job.id, cells: [
    [nameCell(job), job.state !== "running" && [" ", stateBadge(job.state)],
      job.reason && h("div.quiet", {}, prose(text(job.reason.text)))],
    ownerCell(job),
    [job.run_seconds != null && span(job.run_seconds), !!limit && h("span.quiet", {}, ` of ${span(limit)}`)],
    ...useCells(job).slice(0, scene.gpus.length ? 3 : 2),
  ] };
}

/** @param {Tile} job @param {Scene} scene */
function endedRow(job, scene) {
  return { key: job.id, cells: [
    nameCell(job), ownerCell(job),
    job.run_seconds != null && span(job.run_seconds),
    job.ended_at && `${between(job.ended_at, scene.now)} ago`,
    [stateBadge(job.state), job.reason?.code !== "cancelled" && ` ${text(job.reason?.text)}`],
  ] };
}

/** @param {number} count @param {string} state */
function omitted(count, state) {
  return count > 0 && h("p", {}, h("a.more", { href: addressOf("jobs", { state }) }, `and ${number(count)} more`));
}

/** @param {Scene} scene */
function calendar({ periods, now }) {
  const rows = periods.slice(0, PERIODS_SHOWN).map(({ name, kind, from, until, gpus, part, partition, reason }) => ({
    key: `${name} ${from}`, cells: [
    h("strong", {}, kind === "maintenance" ? "maintenance" : name),
    Date.parse(from) > Date.parse(now) ? [clock(from, now), h("span.quiet", {}, `, in ${between(now, from)}`)] : "now",
    until ? clock(until, now) : "it is ended",
    part === "machine" ? "the whole machine" : part === "partition" ? `partition ${partition}`
      : gpus.length ? `GPU ${gpus.join(", ")}` : "no GPU",
    text(reason),
  ] }));
  return rows.length > 0 && panel("Booked",
    periods.length > rows.length && h("a.more", { href: "#/timeline/30d" }, "the timeline has more"),
    table(["For", "From", "Until", "What", "Reason"], rows));
}

/** @param {Scene} scene */
function jobPanels(scene) {
  const { counts, waiting, ended } = scene, running = scene.running.slice(0, RUNNING_SHOWN);
  const queued = counts.pending + counts.held, started = counts.running + counts.paused;
  const listed = waiting.reduce((sum, job) => sum + 1 + (job.more ?? 0), 0);
  const headings = ["Job", "Owner", "Time", "CPUs used", "Memory used", ...(scene.gpus.length ? ["GPUs"] : [])];
  return [
    queued > 0 && panel("Waiting", `${counted(queued, "job")}, in their present order`,
      table(["Job", "Owner", "Needs", "Waited", "Starts", "Why"], waiting.map((job) => waitingRow(job, scene))),
      omitted(queued - listed, "pending,held")),
    started > 0 && panel("Running", counted(started, "job"),
      table(headings, running.map((job) => runningRow(job, scene))), omitted(started - running.length, "running,paused")),
    queued + started === 0 && panel("Nothing runs or waits", "", emptyState("Put tessel before a command, and it appears here.",
      scene.gpus.length ? "tessel run -g 1 python train.py" : "tessel run sleep 30",
      `tessel submit -c ${Math.min(4, Math.ceil(scene.cpus.total))} -t 1h make`)),
    calendar(scene),
    ended.length > 0 && panel("Ended lately",
      h("a.more", { href: addressOf("jobs", { state: "done,failed,cancelled", sort: "-ended" }) }, "All"),
      table(["Job", "Owner", "Ran", "Ended", "Outcome"], ended.map((job) => endedRow(job, scene)))),
  ];
}

/** @type {View} */
export function nowView(scene) {
  const mine = me && h("a.more", { href: addressOf("jobs", { mine: 1, state: UNFINISHED }) }, "Your jobs");
  return [scene.notes.map((note) => h("p.note", {}, prose(`Note: ${text(note)}.`))), summary(scene),
    h("form", { "data-view": "jobs", role: "search" }, searchBox(), mine), machineMap(scene), jobPanels(scene)];
}
