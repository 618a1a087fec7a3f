// The machine: a pale patch for what a job holds, and inside it a solid one for what it uses.
import { h } from "./dom.js";
import { between, clock, counted, number, percent, size, text } from "./format.js";
import { ownerBadges, ownerOf } from "./owners.js";
import { jobLink, panel, patchOf } from "./parts.js";

const CELLS_MAX = 256;
const HOLDERS_NAMED = 3;
const SOON_MS = 24 * 3600 * 1000;
const TINY = 1e-6;

/** @param {number} fraction */
const clamp = (fraction) => Math.max(0, Math.min(1, fraction));

/** @param {Figure | undefined} used @param {string} held @param {(amount: number) => string} words */
const useWords = (used, held, words) => (used == null ? `holds ${held}` : `uses ${words(used)} of ${held}`);

/** Each job's CPUs follow the last one's, and its use fills them from the first.
 * @param {Tile[]} jobs @param {Part} part @param {number} perCell */
function coreCells(jobs, { cpus, drain }, perCell) {
  const cells = Array.from({ length: Math.ceil(cpus.total / perCell) }, () => h("span.core", {}));
  let at = 0;
  /** @param {number} amount @param {(from: number, width: number) => HTMLElement} make */
  const lay = (amount, make) => {
    for (const start = at, end = at + amount / perCell; end - at > TINY;) {
      const cell = Math.floor(at + TINY), width = Math.min(end, cell + 1) - at;
      const piece = make(at - start, width);
      piece.style.setProperty("--part", String(width));
      cells[cell]?.append(piece);
      at += width;
    }
  };
  for (const job of jobs) {
    const used = job.using?.cpus;
    const patch = patchOf(job, useWords(used, counted(job.needs.cpus, "CPU"), number));
    lay(job.needs.cpus, (from, width) => h("a.held", { ...patch, "--used": clamp(((used ?? 0) / perCell - from) / width) }));
  }
  lay(cpus.allocated - at * perCell, () => h("span.held", { title: "held for other work" }));
  lay(cpus.total - cpus.allocated - cpus.free, () => h("span.closed", { title: drain ? "drained" : "booked" }));
  return cells;
}

/** @param {Scene} scene @param {Tile[]} jobs */
function coreRows(scene, jobs) {
  const perCell = Math.ceil(scene.cpus.total / CELLS_MAX) || 1;
  const slices = scene.partitions.length ? scene.partitions : [{ ...scene, name: null }];
  return slices.map((slice) => {
    const { name, cpus } = slice;
    const here = jobs.filter((job) => job.state === "running" && (!name || job.granted?.partition === name));
    const picture = { role: "img", "aria-label": `${number(cpus.allocated)} of ${number(cpus.total)} CPUs are held` };
    return row([name ? `CPUs, ${name}` : "CPUs", perCell > 1 && ` (${perCell} a square)`],
      h("div.cores", picture, coreCells(here, slice, perCell)));
  });
}

/** @param {Amount} mem @param {Tile[]} jobs */
function memoryBar(mem, jobs) {
  const closed = mem.total - mem.allocated - mem.free;
  const patches = jobs.filter((job) => job.needs.mem).map((job) => h("a.held", {
    ...patchOf(job, useWords(job.using?.mem, size(job.needs.mem), size)),
    "--part": job.needs.mem / mem.total, "--used": clamp((job.using?.mem ?? 0) / job.needs.mem),
  }));
  return h("div.bar", { role: "img", "aria-label": `${size(mem.allocated)} of ${size(mem.total)} is held` }, patches,
    closed > 0 && h("span.closed", { "--part": closed / mem.total, title: "booked, drained or used outside tessel" }));
}

/** Why what is left of it is not to be had, if it is not. @param {Card} card @param {string} now */
function closure({ state, problem, drain, booked, reserved_for: job }, now) {
  /** @param {string | null} time */
  const until = (time) => (time ? ` until ${clock(time, now)}` : "");
  if (problem) return h("div.bad", {}, text(problem));
  if (state === "outside") return h("div.bad", {}, "in use outside tessel");
  if (drain) return h("div.bad", {}, `drained${until(drain.until)}`, !!drain.reason && `: ${text(drain.reason)}`);
  if (booked) return h("div.warn", {}, `booked for ${booked.name}${until(booked.until)}`);
  return !!job && h("div.warn", {}, "reserved for ", h("a.more", { href: `#/job/${job}` }, `job ${job}`));
}

/** @param {Card} card @param {string} now */
function cardStatus(card, now) {
  const closed = closure(card, now), { next, allocated } = card;
  const free = closed ? "" : !allocated ? "free" : allocated < 0.995 ? `${percent(1 - allocated)} free` : "";
  const busy = card.util != null && (allocated || card.state === "outside") && `${percent(card.util)} busy`;
  const memory = allocated && !free && card.mem_used != null ? `${size(card.mem_used)} used` : "";
  return [h(card.state === "free" ? "div.good" : "div.quiet", {}, [free, busy, memory].filter(Boolean).join(" · ")), closed,
    next && Date.parse(next.from) - Date.parse(now) < SOON_MS
      && h("div.quiet", {}, `${next.kind === "maintenance" ? next.kind : next.name} in ${between(now, next.from)}`)];
}

/** @param {Card} card @param {Map<number, Tile>} jobs @param {string} now */
function cardTile(card, jobs, now) {
  const patches = card.jobs.map(({ id, share }) => {
    const job = jobs.get(id), used = job?.using?.gpu_util ?? card.util;
    const detail = used == null ? "use is not measured" : `${percent(used)} busy`;
    return h(job ? "a.held" : "span.held", { ...(job && patchOf(job, detail)), "--part": share, "--used": used ?? 0 });
  });
  const unnamed = card.jobs.length - HOLDERS_NAMED;
  return h("div.card", { "data-key": card.index },
    h("div.title", { title: card.name }, h("strong", {}, String(card.index)),
      h("span.model", {}, card.name.replace(/^(NVIDIA |AMD )?(GeForce |Instinct )?/, "")),
      h("span.quiet", {}, card.mem ? size(card.mem) : "")),
    h(closure(card, now) ? "div.bar.closed" : "div.bar", { "aria-hidden": "true" }, patches),
    card.jobs.slice(0, HOLDERS_NAMED).map(({ id, name }) => (jobs.has(id) ? jobLink(id, name) : h("div", {}, text(name)))),
    unnamed > 0 && h("div.quiet", {}, `and ${unnamed} more`),
    cardStatus(card, now));
}

/** @param {Child} label @param {Child} picture */
function row(label, picture) {
  return h("div.row", {}, h("div.label", {}, label), picture);
}

/** @param {Tile[]} jobs */
function legend(jobs) {
  return jobs.length > 0 && [
    ownerBadges(jobs),
    h("span.key", {}, h("span.swatch.held", { "--used": 0 }), "held"),
    h("span.key", {}, h("span.swatch.held", { "--used": 1 }), "in use"),
  ];
}

/** @param {Scene} scene */
export function machineMap(scene) {
  const jobs = scene.running.filter((job) => job.granted && (job.needs.on ?? "local") === "local")
    .sort((a, b) => ownerOf(a).localeCompare(ownerOf(b)) || a.id - b.id);
  const byId = new Map(jobs.map((job) => [job.id, job]));
  const standIns = scene.gpus.some((card) => card.stand_in);
  return panel("Machine", legend(jobs),
    coreRows(scene, jobs),
    row("Memory", memoryBar(scene.mem, jobs)),
    scene.gpus.length > 0 && row(["GPUs", standIns && h("div.quiet", {}, "stand-ins")],
      h("div.cards", {}, scene.gpus.map((card) => cardTile(card, byId, scene.now)))),
    Object.entries(scene.resources).map(([name, { total, allocated }]) =>
      row(name, h("div", {}, `${number(total - allocated)} free of ${number(total)}`))));
}
