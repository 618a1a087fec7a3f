// The address, which holds all that chooses a view, and the reader's place in it.
import { queryOf } from "./api.js";
import { focusKey, refocus } from "./dom.js";

const TYPING_PAUSE_MS = 250;

/** @returns {Place} */
export function here() {
  const [path, ...query] = location.hash.split("?"), [, view = "", argument = ""] = path.split("/");
  return { view, argument, fields: Object.fromEntries(new URLSearchParams(query.join("?"))) };
}

/** @param {string} view @param {Fields} fields */
export function addressOf(view, fields) {
  const query = queryOf(fields);
  return `#/${view}${query && "?"}${query}`;
}

// The browser would restore the scrolling before the view is drawn. So each entry of its history has a key to a place here.
history.scrollRestoration = "manual";
/** @type {Map<number, {top: number, focus: string}>} */
const places = new Map();
let entry = 0;
/** Since the address last changed. */
let hasTyped = false;

addEventListener("popstate", () => {
  places.set(entry, { top: scrollY, focus: focusKey() });
  hasTyped = false;
});
addEventListener("input", () => (hasTyped = true));

/** Once a new address is drawn. @param {boolean} stays in the same view, where it does not scroll to the top */
export function restorePlace(stays) {
  entry = history.state ?? Math.random();
  history.replaceState(entry, "");
  const place = places.get(entry);
  if (!hasTyped) for (const form of document.forms) form.reset();
  if (place) refocus(place.focus);
  if (place || !stays) scrollTo(0, place?.top ?? 0);
}

/** A form's fields are the address of its `data-view`. A search box sends it as one types. @param {() => void} refresh */
export function followForms(refresh) {
  let timer = 0;
  /** @param {HTMLFormElement} form */
  const follow = (form) => {
    const { view = "" } = form.dataset, now = here();
    // The order and the sweep are chosen by links, and the form may be older than the last click on one.
    const kept = view === now.view && { sort: now.fields.sort, sweep: now.fields.sweep };
    const address = addressOf(view, { .../** @type {Fields} */ (Object.fromEntries(new FormData(form))), ...kept });
    clearTimeout(timer);
    if (view !== now.view) return void (location.hash = address);
    history.replaceState(history.state, "", address);
    refresh();
  };
  addEventListener("submit", (event) => {
    event.preventDefault();
    follow(/** @type {HTMLFormElement} */ (event.target));
  });
  addEventListener("change", ({ target }) => target instanceof HTMLSelectElement && target.form?.requestSubmit());
  addEventListener("input", ({ target }) => {
    if (!(target instanceof HTMLInputElement) || target.type !== "search" || target.form?.dataset.view !== here().view) return;
    clearTimeout(timer);
    timer = setTimeout(() => hasTyped && target.form && follow(target.form), TYPING_PAUSE_MS);
  });
}
