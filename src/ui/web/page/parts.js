// Small pieces that several views share.
import { h } from "./dom.js";
import { text } from "./format.js";
import { colourOf, ownerOf } from "./owners.js";

/** @param {string} title @param {Child} aside @param {...Child} content */
export function panel(title, aside, ...content) {
  const heading = h("div.heading", {}, h("h2", {}, title), h("div.aside", {}, aside));
  return h("section.panel", { "data-key": title }, heading, content);
}

/** @param {string} sentence @param {...string} commands what to type */
export function emptyState(sentence, ...commands) {
  return h("div.empty", {}, h("p", {}, sentence), commands.length > 0 && h("pre", {}, commands.join("\n")));
}

/** One of the daemon's sentences, which have commands between backquotes. @param {string} words */
export function prose(words) {
  return words.split("`").map((part, at) => (at % 2 ? h("code", {}, part) : part));
}

/** @param {string} label @param {string} value @param {string} detail */
export function figure(label, value, detail) {
  return h("div.figure", {}, h("div.quiet", {}, label), h("strong", {}, value), h("span.quiet", {}, ` ${detail}`));
}

/** @param {number} id @param {unknown} name */
export function jobLink(id, name) {
  return h("a.job", { href: `#/job/${id}`, "data-focus": id }, h("span.id", {}, `${id} `), text(name));
}

/** The attributes of a job's patch in a picture. Tables serve the keyboard. @param {Owned} job @param {string} detail */
export function patchOf(job, detail) {
  const title = `${job.id} ${text(job.name)} (${ownerOf(job)}): ${detail}`;
  return { href: `#/job/${job.id}`, title, tabindex: -1, "--colour": colourOf(job) };
}

/** @param {string} state */
export function stateBadge(state) {
  return h(`span.state.${state}`, {}, state);
}

/** On a phone each row becomes a block, whose cells carry their headings.
 * @param {string[]} headings @param {Row[]} rows @param {(heading: string) => Child} [head] */
export function table(headings, rows, head = (heading) => heading) {
  /** @param {Child} cell @param {number} at @param {Child[]} cells */
  const td = (cell, at, cells) =>
    h("td", { "data-label": at > 0 && headings[at], colspan: cells.length === 1 && headings.length }, h("div", {}, cell));
  return h("table", {},
    h("thead", {}, h("tr", {}, headings.map((heading) => h("th", { scope: "col" }, head(heading))))),
    h("tbody", {}, rows.map(({ key, cells, kind = "" }) => h(`tr.${kind}`, { "data-key": key }, cells.map(td)))));
}

/** @param {Figure} fraction of the allocation, in use @param {string} words @param {string} colour */
export function meter(fraction, words, colour) {
  return h("span.metered", {}, h("span.meter.held", { "--colour": colour, "--used": Math.min(1, fraction ?? 0) }), words);
}

/** @param {string} label @param {{words: string, href: string, current: boolean}[]} choices */
export function picker(label, choices) {
  return h("nav.picker", { "aria-label": label }, choices.map(({ words, href, current }) =>
    h("a", { href, "aria-current": current && "true" }, words)));
}

/** @param {string} name @param {string} label @param {string[][]} options values, each with its words @param {string} [current] */
export function select(name, label, options, current = "") {
  const all = options.some(([value]) => value === current) ? options : [...options, [current]]; // an address may have any
  return h("label", {}, h("span", {}, label), h("select", { name }, all.map(([value, words = value]) =>
    h("option", { value, selected: value === current && "" }, words))));
}

/** @param {string} [words] */
export function searchBox(words = "") {
  return h("input", { type: "search", name: "q", value: words, maxlength: 300, "aria-label": "Search all jobs",
    placeholder: "Find a job by id, name, user, tag, project or state" });
}
