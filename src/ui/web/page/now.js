// The first view: what is free, who holds the rest, whether they use it, and whose turn it is.
import { h } from "./dom.js";
import { between, counted, number, percent, size, span, text } from "./format.js";
import { machineMap } from "./map.js";
import { colourOf, ownerCell, ownerOf } from "./owners.js";
import { emptyState, figure, jobLink, meter, panel, stateBadge, table } from "./parts.js";

const RUNNING_SHOWN = 100;

/** @param {Scene} scene */
function summary({ cpus, mem, gpus, counts }) {
  const idle = gpus.filter((card) => !card.allocated && !card.drained && !card.problem).length;
  return h("div.figures", {},
    figure("CPUs free", number(Math.max(0, cpus.total - cpus.allocated)), `of ${number(cpus.total)}`),
    figure("Memory free", size(Math.max(0, mem.total - mem.allocated)), `of ${size(mem.total)}`),
    gpus.length > 0 && figure("GPUs free", String(idle), `of ${gpus.length}`),
    figure("Jobs waiting", number(counts.pending + counts.held), `beside ${number(counts.running)} running`));
}

/** @param {Tile} job */
function nameCell(job) {
  return [jobLink(job.id, job.name), job.over_quota && h("span.tag", {}, "over quota"),
    job.attempt > 1 && h("span.tag", {}, `${job.attempt} attempts`)];
}

/** The cause stands out from the details, of which the job's page has all. @param {string} reason */
function reasonCell(reason) {
  const [cause] = reason.split(/; |\. /), details = reason.slice(cause.length);
  return h("div.reason", { title: reason }, cause, h("span.quiet", {}, details));
}

/** @param {Tile} job @param {Scene} scene */
function waitingRow(job, scene) {
  const due = job.reason?.expected_start, guess = job.reason?.estimated_start;
  const reserved = scene.reservations.some(({ id }) => id === job.id);
  return { key: job.id, cells: [
    [nameCell(job), !!job.more && h("div.quiet", {}, `and ${number(job.more)} more like it`)],
    ownerCell(job), text(job.needs_text), span(job.waited_seconds ?? 0),
    due ? `within ${between(scene.now, due)}` : reserved ? "room is kept" : !!guess && `about ${between(scene.now, guess)}`,
    reasonCell(text(job.reason?.text)),
  ] };
}

/** @param {Tile} job */
function useCells(job) {
  const colour = colourOf(ownerOf(job)), { cpus, mem } = job.needs;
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
  const limit = job.needs.time_seconds;
  return { key: job.id, cells: [
    [nameCell(job), job.state !== "running" && stateBadge(job.state), job.reason && h("div.quiet", {}, text(job.reason.text))],
    ownerCell(job),
    [job.run_seconds != null && span(job.run_seconds), !!limit && h("span.quiet", {}, ` of ${span(limit)}`)],
    ...useCells(job).slice(0, scene.gpus.length ? 3 : 2),
  ] };
}

/** @param {Tile} job @param {Scene} scene */
function endedRow(job, scene) {
  return { key: job.id, cells: [
    jobLink(job.id, job.name), ownerCell(job),
    job.run_seconds != null && span(job.run_seconds),
    job.ended_at && `${between(job.ended_at, scene.now)} ago`,
    [stateBadge(job.state), job.reason?.code !== "cancelled" && ` ${text(job.reason?.text)}`],
  ] };
}

/** @param {number} count */
function omitted(count) {
  return count > 0 && h("p.quiet", {}, `and ${number(count)} more; `, h("code", {}, "tessel ls --all"), " lists them");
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
      omitted(queued - listed)),
    started > 0 && panel("Running", counted(started, "job"),
      table(headings, running.map((job) => runningRow(job, scene))), omitted(started - running.length)),
    queued + started === 0 && panel("Nothing runs or waits", "", emptyState("Put tessel before a command, and it appears here.",
      scene.gpus.length ? "tessel run -g 1 python train.py" : "tessel run sleep 30",
      `tessel submit -c ${Math.min(4, Math.ceil(scene.cpus.total))} -t 1h make`)),
    ended.length > 0 && panel("Ended lately", "",
      table(["Job", "Owner", "Ran", "Ended", "Outcome"], ended.map((job) => endedRow(job, scene)))),
  ];
}

/** @param {Scene} scene */
export function nowView(scene) {
  return [scene.notes.map((note) => h("p.note", {}, text(note))), summary(scene), machineMap(scene), jobPanels(scene)];
}
