// Chooses the view from the address, and keeps it fresh while the page is in sight.
import { ask, download, learnMe, Refusal } from "./api.js";
import { find, h, show, showAnew } from "./dom.js";
import { moment, sentence, span, text } from "./format.js";
import { nowView } from "./now.js";
import { learnOwners } from "./owners.js";
import { emptyState, panel } from "./parts.js";
import { followForms, here, restorePlace } from "./place.js";

const EVERY_MS = 1000;
const TABS = [["", "Now"], ["jobs", "Jobs"], ["timeline", "Timeline"], ["usage", "Usage"], ["quotas", "Quotas"]];
// All but the first view is fetched after that is drawn, which it would otherwise delay.
const later = () => import("./later.js");

let turn = 0, timer = 0, drawnAt = 0, drawnView = "", arrived = true;

/** @param {unknown} error */
const causeOf = (error) => sentence(error instanceof Refusal ? error.message : "the dashboard's server does not answer");

/** What was on the page stays there, dimmed, unless it cannot come back. @param {unknown} error */
function showTrouble(error) {
  const lasting = error instanceof Refusal && error.status < 500;
  const age = drawnAt ? ` These figures are from ${moment(drawnAt, "time")}, ${span((Date.now() - drawnAt) / 1000)} ago.` : "";
  show(find("#trouble"), !lasting && `${causeOf(error)}${age} Trying again…`);
  if (lasting) show(find("main"), panel("Nothing to show", "", emptyState(causeOf(error))));
  if (!(error instanceof Refusal)) console.error(error);
}

async function refresh() {
  const own = ++turn, place = here();
  clearTimeout(timer);
  show(find("header nav"), TABS.map(([name, label]) =>
    h("a", { href: `#/${name}`, "aria-current": name === (place.view === "job" ? "jobs" : place.view) && "page" }, label)));
  try {
    /** @type {[Scene, unknown]} */
    const [scene] = await Promise.all([ask("scene"), learnMe()]);
    learnOwners(scene);
    const content = await ((place.view && (await later()).VIEWS.get(place.view)) || nowView)(scene, place);
    if (own !== turn) return;
    document.title = `${text(scene.host)} · tessel`;
    show(find("#host"), text(scene.host));
    show(find("#trouble"), null);
    if (place.view === drawnView) show(find("main"), content);
    else showAnew(find("main"), content);
    if (arrived) restorePlace(place.view === drawnView);
    [drawnAt, drawnView, arrived] = [Date.now(), place.view, false];
    await (await later()).drawCharts();
  } catch (error) {
    if (own === turn) showTrouble(error);
  }
  if (own === turn && !document.hidden) timer = setTimeout(refresh, EVERY_MS);
}

/** @param {HTMLElement} button */
async function press({ dataset }) {
  try {
    const { act } = await later();
    if (dataset.download) await download(dataset.download, "usage.csv");
    else if (!dataset.confirm || confirm(dataset.confirm)) show(find("#said"), await act(dataset.job ?? "", dataset.action ?? ""));
  } catch (error) {
    show(find("#said"), causeOf(error));
  }
  refresh();
}

addEventListener("click", ({ target }) => {
  const button = target instanceof Element && target.closest("[data-action], [data-download]");
  show(find("#said"), null);
  if (button instanceof HTMLElement) press(button);
});
addEventListener("hashchange", () => {
  arrived = true;
  show(find("#said"), null);
  refresh();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
followForms(refresh);
refresh();
