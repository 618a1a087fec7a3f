// Chooses the view from the address, and keeps it fresh while the page is in sight.
import { drawCharts } from "./charts.js";
import { h, show } from "./dom.js";
import { text } from "./format.js";
import { jobView } from "./job.js";
import { nowView } from "./now.js";
import { learnOwners } from "./owners.js";
import { emptyState, panel, PERIODS } from "./parts.js";
import { quotasView } from "./quotas.js";
import { timelineView } from "./timeline.js";
import { usageView } from "./usage.js";

const EVERY_MS = 1000, SCENE_PATIENCE_MS = 10000, PATIENCE_MS = 60000;
const TABS = [["", "Now"], ["timeline", "Timeline"], ["usage", "Usage"], ["quotas", "Quotas"]];
const token = new URLSearchParams(location.search).get("token");

class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} route */
async function ask(route) {
  const headers = token ? { Authorization: `Bearer ${token}` } : undefined;
  const signal = AbortSignal.timeout(route === "scene" ? SCENE_PATIENCE_MS : PATIENCE_MS);
  const response = await fetch(`api/${route}`, { headers, signal });
  if (!response.ok) throw new Refusal(response.status, (await response.text()).trim());
  return response.json();
}

/** @param {string} view @param {string} argument @param {Scene} scene @returns {Promise<Child>} */
async function render(view, argument, scene) {
  if (view === "job") return jobView(scene, await ask(`job/${encodeURIComponent(argument)}`));
  if (view === "quotas") return quotasView(scene);
  if (view !== "timeline" && view !== "usage") return nowView(scene);
  const period = PERIODS.includes(argument) ? argument : "1h";
  return (view === "usage" ? usageView : timelineView)(scene, await ask(`timeline?period=${period}`), period);
}

/** @param {string} selector */
const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/** What was on the page stays there, dimmed, unless it cannot come back. @param {unknown} error */
function showTrouble(error) {
  const cause = error instanceof Refusal ? error.message : "the dashboard's server does not answer";
  const sentence = `${cause[0].toUpperCase()}${cause.slice(1)}.`;
  const lasting = error instanceof Refusal && error.status < 500;
  show(find("#trouble"), !lasting && `${sentence} Trying again…`);
  if (lasting) show(find("main"), panel("Nothing to show", "", emptyState(sentence)));
  if (!(error instanceof Refusal)) console.error(error);
}

let turn = 0, timer = 0;

async function refresh() {
  const own = ++turn, [, view = "", argument = ""] = location.hash.split("/");
  clearTimeout(timer);
  show(find("header nav"), TABS.map(([name, label]) => h("a", { href: `#/${name}`, "aria-current": name === view && "page" }, label)));
  try {
    /** @type {Scene} */
    const scene = await ask("scene");
    learnOwners(scene);
    const content = await render(view, argument, scene);
    if (own !== turn) return;
    document.title = `${text(scene.host)} · tessel`;
    show(find("#host"), text(scene.host));
    show(find("#trouble"), null);
    show(find("main"), content);
    await drawCharts();
  } catch (error) {
    if (own === turn) showTrouble(error);
  }
  if (own === turn && !document.hidden) timer = setTimeout(refresh, EVERY_MS);
}

addEventListener("hashchange", () => refresh().then(() => scrollTo(0, 0)));
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
