// Asking the server, with the token.
const SCENE_PATIENCE_MS = 10000, PATIENCE_MS = 60000;
// A proxy may have several dashboards, each at its own path.
const TOKEN_KEY = `token ${location.pathname}`;
const typedToken = () => new URLSearchParams(location.search).get("token");

export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} route @param {string} method */
async function send(route, method) {
  const token = typedToken() ?? localStorage.getItem(TOKEN_KEY); // another tab may have been given a newer one
  // A damaged token may have characters that no header can.
  const headers = token ? { Authorization: `Bearer ${encodeURIComponent(token)}` } : undefined;
  const signal = AbortSignal.timeout(route === "scene" ? SCENE_PATIENCE_MS : PATIENCE_MS);
  const response = await fetch(`api/${route}`, { method, headers, signal });
  if (!response.ok) throw new Refusal(response.status, (await response.text()).trim());
  return response;
}

/** @param {string} route @param {Fields} [fields] */
export async function ask(route, fields) {
  return (await send(fields ? `${route}?${queryOf(fields)}` : route, "GET")).json();
}

/** @param {string} route */
export async function post(route) {
  return (await send(route, "POST")).json();
}

/** @param {string} route @param {string} name of the file */
export async function download(route, name) {
  const href = URL.createObjectURL(await (await send(route, "GET")).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
}

/** Leaves out those that are empty. @param {Fields} fields */
export function queryOf(fields) {
  return String(new URLSearchParams(Object.entries(fields).filter(([, value]) => value).map(([name, value]) => [name, String(value)])));
}

/** A mistake in what was typed is shown beside the form, which has to stay. @param {unknown} error */
export function asMistake(error) {
  if (error instanceof Refusal && error.status === 400) return error;
  throw error;
}

/** Whose jobs the page may act on; null on the shared dashboard. @type {Me | null | undefined} */
export let me;

/** A token that can act leaves the address, which is then safe to share. */
export async function learnMe() {
  if (me !== undefined) return;
  me = await ask("own");
  const typed = typedToken();
  if (!me || !typed) return;
  localStorage.setItem(TOKEN_KEY, typed);
  history.replaceState(history.state, "", location.pathname + location.hash);
}
