// Whose a job is, and their colour: by project, or where there are no projects, by user.
import { h } from "./dom.js";
import { text } from "./format.js";

const COLOURS = 8, GOLDEN_ANGLE = 137.508;
/** @type {string[]} */
let projects = [];

/** @param {Scene} scene */
export function learnOwners(scene) {
  projects = scene.quota.filter(({ kind }) => kind === "project").map(({ name }) => name);
}

/** @param {Owner} job */
export function ownerOf(job) {
  return projects.length ? job.project : text(job.user);
}

/** Numbers that are near each other get hues that are far apart. @param {number} number */
const hue = (number) => `oklch(var(--lightness) .14 ${Math.round(255 + number * GOLDEN_ANGLE) % 360})`;

/** By its place in the configuration. @param {string} name */
export function projectColour(name) {
  const at = projects.filter((each) => each !== "default").indexOf(name);
  return at < 0 ? "var(--faint)" : at < COLOURS ? `var(--owner${at})` : hue(at);
}

/** A user's follows from their id alone, so it is the same on every load and for every visitor. @param {Owner} job */
export function colourOf(job) {
  return projects.length ? projectColour(job.project) : job.uid == null ? "var(--faint)" : hue(job.uid);
}

/** @param {string} name @param {string} colour */
export function badge(name, colour) {
  return h("span.owner", { "--colour": colour, title: name }, name);
}

/** One for each owner. @param {Owner[]} jobs */
export function ownerBadges(jobs) {
  return [...new Map(jobs.map((job) => [ownerOf(job), colourOf(job)]))].sort().map(([name, colour]) => badge(name, colour));
}

/** @param {Owner} job */
export function ownerCell(job) {
  return [badge(ownerOf(job), colourOf(job)), projects.length > 0 && [" ", h("span.quiet", {}, text(job.user))]];
}
