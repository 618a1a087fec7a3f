// The quota tree: what each part is promised, holds and borrows.
import { h } from "./dom.js";
import { clock, money, number, size, text } from "./format.js";
import { badge, projectColour } from "./owners.js";
import { emptyState, meter, panel, table } from "./parts.js";

/** @typedef {{title: string, words: (amount: number) => string, of: (branch: Branch) => Share}} Column */

/** Those that some quota or limit names. @param {Branch[]} tree */
function columnsOf(tree) {
  /** @param {"gpu_models" | "resources"} group @returns {Column[]} */
  const named = (group) => Object.keys(tree[0][group]).map((title) => ({ title, words: number, of: (branch) => branch[group][title] }));
  /** @type {Column[]} */
  const columns = [
    { title: "GPUs", words: number, of: (branch) => branch.gpus }, ...named("gpu_models"),
    { title: "CPUs", words: number, of: (branch) => branch.cpus },
    { title: "Memory", words: size, of: (branch) => branch.mem }, ...named("resources"),
  ];
  return columns.filter(({ title, of }) => title === "CPUs" || tree.some((branch) => (of(branch).quota ?? of(branch).limit) != null));
}

/** @param {Branch} branch @param {Column} column @param {number} top */
function shareCell(branch, { words, of }, top) {
  const { quota, limit, used, borrowed, waiting, outside, fair_share: fair } = of(branch);
  const colour = branch.kind === "project" ? projectColour(branch.name) : "var(--quiet)";
  const remarks = [borrowed > 0 && `borrows ${words(borrowed)}`, waiting > 0 && `waits for ${words(waiting)}`,
    outside > 0 && `${words(outside)} outside tessel`, `fair share ${words(fair)}`, limit != null && `limit ${words(limit)}`];
  return [
    h("div.share", { "--colour": colour, "aria-hidden": "true" },
      h("span.promised", { "--part": (quota ?? 0) / top }),
      h("span.own", { "--part": (used - borrowed) / top }), h("span.borrowed", { "--part": borrowed / top }),
      h("span.fair", { "--left": fair / top })),
    words(used), quota != null && ` of ${words(quota)}`,
    h("span.quiet", {}, remarks.filter(Boolean).map((remark) => ` · ${remark}`)),
  ];
}

/** @param {Scene} scene */
function budgets({ quota: tree, now }) {
  const rows = tree.flatMap(({ name, budget }) => (budget ? { key: name, cells: [
    badge(name, projectColour(name)), `${money(budget.amount, budget.currency)} a ${budget.per}`,
    budget.spent == null ? "being counted" : meter(budget.spent / budget.amount, money(budget.spent), projectColour(name)),
    budget.left != null && [money(budget.left), budget.exhausted && [" ", h("span.tag", {}, "can only borrow")]],
    clock(budget.renews_at, now),
  ] } : []));
  return rows.length > 0 && panel("Budgets", "", table(["Project", "Budget", "Spent", "Left", "Renews"], rows));
}

/** @type {View} */
export function quotasView(scene) {
  const tree = scene.quota;
  if (!tree.length)
    return panel("Quotas", "", emptyState(
      "There are no projects, so users share equally. To promise each a part, put lines like these in the configuration.",
      "projects:", "  vision: {quota: {gpus: 4, cpus: 16}}", "  speech: {quota: {gpus: 2, cpus: 8}}"));
  const columns = columnsOf(tree);
  const tops = columns.map(({ of }) => Math.max(...tree.map((branch) =>
    Math.max(of(branch).quota ?? 0, of(branch).used, of(branch).fair_share))) || 1);
  const rows = tree.map((branch, key) => ({ key, cells: [
    h("div.branch", { "--depth": branch.department?.split("/").length ?? 0 },
      branch.kind === "project" ? badge(branch.name, projectColour(branch.name)) : h("strong", {}, branch.name)),
    ...columns.map((column, at) => shareCell(branch, column, tops[at])),
  ] }));
  const key = [["promised", "quota"], ["own", "held"], ["borrowed", "borrowed"], ["fair", "fair share"]]
    .map(([kind, word]) => h("span.key", {}, h(`span.swatch.${kind}`, {}), word));
  return [scene.quota_warnings.map((warning) => h("p.note", {}, `Warning: ${text(warning)}.`)),
    panel("Quotas", key, table(["Department or project", ...columns.map(({ title }) => title)], rows)), budgets(scene)];
}
