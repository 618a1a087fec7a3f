// Allocated beside used, over any period and by any grouping that `tessel report` takes.
import { ask, asMistake, queryOf, Refusal } from "./api.js";
import { chart } from "./charts.js";
import { h } from "./dom.js";
import { counted, moment, money, number, percent, sentence, size, text } from "./format.js";
import { emptyState, figure, jobLink, meter, panel, picker, select, table } from "./parts.js";
import { addressOf } from "./place.js";

const JOBS_SHOWN = 20, ROWS_SHOWN = 500, HOUR = 3600, GIB = 2 ** 30;
/** @type {Fields[]} */
const PRESETS = [{ since: "1h" }, { since: "1d" }, { since: "7d" }, { since: "30d" }, { in: "this month" }, { in: "last month" }];
const GROUPINGS = [["job"], ["user"], ["project"], ["department"], ["model", "card model"], ["project,user", "project and user"],
  ["project,model", "project and model"]];
const UNITS = [["", "whole period"], ["day"], ["week"], ["month"], ["quarter"], ["year"]];

/** @param {Scene} scene */
function kindsOf(scene) {
  return /** @type {const} */ ([
    { key: "gpus", title: "GPUs", top: scene.gpus.length, words: number, sum: "gpu_seconds", unit: "GPU-h", scale: HOUR },
    { key: "cpus", title: "CPUs", top: scene.cpus.total, words: number, sum: "cpu_seconds", unit: "CPU-h", scale: HOUR },
    { key: "mem", title: "Memory", top: scene.mem.total, words: size, sum: "mem_byte_seconds", unit: "GiB-h", scale: HOUR * GIB },
  ]).filter(({ top }) => top);
}

/** @param {Scene} scene @param {Usage} usage */
function curves(scene, usage) {
  const step = 1000 * usage.step_seconds, since = Date.parse(usage.since);
  const labels = usage.cpus.allocated.map((_, at) => moment(since + at * step, step > 1e6 ? "both" : "time"));
  return h("div.charts", {}, kindsOf(scene).map(({ key, title, top, words }) => chart(title, { labels, ...usage[key], top, words })));
}

/** What was held and not used, of what was measured. @param {Totals} row @param {ReturnType<typeof kindsOf>[0]} kind */
function wasted({ compared, efficiency }, { key, scale }) {
  return compared[key] * Math.max(0, 1 - (efficiency[key] ?? 1)) / scale;
}

/** @param {Scene} scene @param {Report} report */
function totals(scene, { total, currency }) {
  return h("div.figures", {}, kindsOf(scene).map((kind) => figure(`${kind.unit} wasted`,
    total.efficiency[kind.key] == null ? "–" : number(wasted(total, kind)),
    `of ${number(total.allocated[kind.sum] / kind.scale)} allocated`)),
  total.cost != null && figure("Cost of waste", money(total.wasted_cost ?? 0), `of ${money(total.cost, currency)}`));
}

/** @param {Scene} scene @param {Report} report */
function reportTable(scene, { by, rows, total, omitted }) {
  const keys = by.split(","), kinds = kindsOf(scene), byJob = keys.includes("job"), priced = total.cost != null;
  const headings = [...keys.map((key) => sentence(key).slice(0, -1)), byJob ? "User" : "Jobs", ...kinds.map(({ unit }) => unit), "Wasted",
    ...priced ? ["Cost", "Cost of waste"] : []];
  return [table(headings, rows.map((row) => ({ key: keys.map((key) => text(row[key])).join(" ") + text(row.user), cells: [
    ...keys.map((key) => (key !== "job" ? text(row[key] ?? "(none)") : row.job ? jobLink(row.job, row.name) : text(row.name))),
    byJob ? text(row.user) : number(row.jobs),
    ...kinds.map(({ key, sum, scale }) => row.allocated[sum] > 0 && h("span.metered", {},
      h("span.amount", {}, number(row.allocated[sum] / scale)), " ",
      row.efficiency[key] != null && meter(row.efficiency[key], percent(row.efficiency[key] ?? 0), "var(--accent)"))),
    [kinds.filter((kind) => wasted(row, kind) >= 0.005).map((kind) => `${number(wasted(row, kind))}\u00a0${kind.unit}`).join(", "),
      row.advice && h("div.quiet", {}, row.advice.text)],
    ...priced ? [money(row.cost ?? 0), money(row.wasted_cost ?? 0)] : [],
  ] }))), omitted > 0 && h("p.quiet", {}, `The CSV also has the other ${counted(omitted, "row")}.`)];
}

/** @param {Fields} fields */
function controls(fields) {
  const { by, per, user, project } = fields;
  /** @param {string} name @param {string} label @param {string} placeholder */
  const box = (name, label, placeholder) =>
    h("label", { "data-key": name }, h("span", {}, label), h("input", { name, placeholder, value: fields[name] || "", size: 9 }));
  return [
    picker("Period", PRESETS.map((preset) => ({ words: String(preset.since ?? preset.in),
      href: addressOf("usage", { ...preset, by, per, user, project }),
      current: !fields.until && preset.since === fields.since && preset.in === fields.in }))),
    h("form", { "data-view": "usage" }, fields.in ? box("in", "In", "nov")
      : [box("since", "Since", "2026-11-01"), box("until", "Until", "now")],
      select("by", "By", GROUPINGS, String(by ?? "job")), select("per", "Per", UNITS, String(per ?? "")),
      box("user", "User", "any"), box("project", "Project", "any"), h("button", {}, "Show")),
  ];
}

/** @param {Scene} scene @param {Place} place */
export async function usageView(scene, place) {
  const { in: named, since, until } = place.fields;
  /** @type {Fields} */
  const fields = { ...!named && !since && !until && { since: place.argument || "1d" }, ...place.fields };
  const by = [fields.per, fields.by ?? "job"].filter(Boolean).join(",");
  const question = { ...fields, by, per: "", zone: Intl.DateTimeFormat().resolvedOptions().timeZone };
  /** @type {Usage | Refusal} */
  const usage = await ask("usage", { ...question, limit: by === "job" ? JOBS_SHOWN : ROWS_SHOWN }).catch(asMistake);
  const top = h("section.panel.controls", {}, controls(fields));
  if (usage instanceof Refusal) return [top, h("p.note", {}, sentence(usage.message.replaceAll("--", "")))];
  const { report } = usage, period = `${moment(Date.parse(usage.since), "both")} to ${moment(Date.parse(report.until), "both")}`;
  if (!report.rows.length)
    return [top, panel("Allocated beside used", "", emptyState(fields.user || fields.project ? "No such job ran in this period."
      : "No job ran in this period.", "tessel submit -m 1G sleep 60"))];
  const csv = h("button", { "data-download": `usage.csv?${queryOf({ ...question, limit: 100000 })}` }, "Download CSV");
  return [top, report.unpriced.map((model) => h("p.note", {}, `The cost leaves out ${text(model)}, which has no price.`)),
    totals(scene, report), panel("Allocated beside used", period, curves(scene, usage)),
    panel(by === "job" ? "Largest waste" : `By ${by.replaceAll(",", " and ")}`,
      ["Hours allocated, and the part used", csv], reportTable(scene, report))];
}
