// Whose a job is, and their colour: by project, or where there are no projects, by user.
import { h } from "./dom.js";
import { text } from "./format.js";

const COLOURS = 8;
/** @type {Map<string, number>} */
const given = new Map();
let byProject = false;

/** Projects keep the order of the configuration, and so their colours. @param {Scene} scene */
export function learnOwners(scene) {
  byProject = scene.quota.length > 0;
  for (const branch of scene.quota) if (branch.kind === "project") colourOf(branch.name);
}

/** @param {Omit<Owned, "id">} job */
export function ownerOf(job) {
  return byProject ? job.project : text(job.user);
}

/** @param {string} owner */
export function colourOf(owner) {
  if (byProject && owner === "default") return "var(--quiet)";
  if (!given.has(owner)) given.set(owner, given.size % COLOURS);
  return `var(--owner${given.get(owner)})`;
}

/** @param {string} owner */
export function ownerBadge(owner) {
  return h("span.owner", { "--colour": colourOf(owner) }, owner);
}

/** @param {Omit<Owned, "id">} job */
export function ownerCell(job) {
  return [ownerBadge(ownerOf(job)), byProject && h("span.quiet", {}, ` ${text(job.user)}`)];
}
