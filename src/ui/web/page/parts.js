// Small pieces that several views share.
import { h } from "./dom.js";
import { text } from "./format.js";
import { colourOf, ownerOf } from "./owners.js";

export const PERIODS = ["10m", "1h", "6h", "1d", "7d", "30d"];

/** @param {string} title @param {Child} aside @param {...Child} content */
export function panel(title, aside, ...content) {
  const heading = h("div.heading", {}, h("h2", {}, title), h("div.aside", {}, aside));
  return h("section.panel", { "data-key": title }, heading, content);
}

/** @param {string} sentence @param {...string} commands what to type */
export function emptyState(sentence, ...commands) {
  return h("div.empty", {}, h("p", {}, sentence), commands.length > 0 && h("pre", {}, commands.join("\n")));
}

/** @param {string} label @param {string} value @param {string} detail */
export function figure(label, value, detail) {
  return h("div.figure", {}, h("div.quiet", {}, label), h("strong", {}, value), h("span.quiet", {}, ` ${detail}`));
}

/** @param {number} id @param {unknown} name */
export function jobLink(id, name) {
  return h("a.job", { href: `#/job/${id}` }, h("span.id", {}, `${id} `), text(name));
}

/** The attributes of a job's patch in a picture. Tables serve the keyboard. @param {Owned} job @param {string} detail */
export function patchOf(job, detail) {
  const title = `${job.id} ${text(job.name)} (${ownerOf(job)}): ${detail}`;
  return { href: `#/job/${job.id}`, title, tabindex: -1, "--colour": colourOf(ownerOf(job)) };
}

/** @param {string} state */
export function stateBadge(state) {
  return h(`span.state.${state}`, {}, state);
}

/** On a phone each row becomes a block, whose cells carry their headings.
 * @param {string[]} headings @param {{key: string | number, cells: Child[]}[]} rows */
export function table(headings, rows) {
  /** @param {Child} cell @param {number} at */
  const td = (cell, at) => h("td", { "data-label": at > 0 && headings[at] }, h("div", {}, cell));
  return h("table", {},
    h("thead", {}, h("tr", {}, headings.map((heading) => h("th", { scope: "col" }, heading)))),
    h("tbody", {}, rows.map(({ key, cells }) => h("tr", { "data-key": key }, cells.map(td)))));
}

/** @param {Figure} fraction of the allocation, in use @param {string} words @param {string} colour */
export function meter(fraction, words, colour) {
  return h("span.metered", {}, h("span.meter.held", { "--colour": colour, "--used": Math.min(1, fraction ?? 0) }), words);
}

/** @param {string} view @param {string} current */
export function periodPicker(view, current) {
  return h("nav.periods", { "aria-label": "Period" }, PERIODS.map((period) =>
    h("a", { href: `#/${view}/${period}`, "aria-current": period === current && "true" }, period)));
}
