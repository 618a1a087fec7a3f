// Making elements, and changing the page in place. Text only ever becomes text nodes.

/**
 * @param {string} kind a tag, with classes after dots
 * @param {Record<string, string | number | false | null | undefined>} attributes "--name" is a CSS variable
 * @param {...Child} children
 */
export function h(kind, attributes, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  for (const name of classes.filter(Boolean)) element.classList.add(name);
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value == null) continue;
    if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else element.setAttribute(name, String(value));
  }
  append(element, children);
  return element;
}

/** @param {Element} parent @param {Child} child */
function append(parent, child) {
  if (Array.isArray(child)) child.forEach((each) => append(parent, each));
  else if (child) parent.append(child);
}

/** @param {Node} node */
function keyOf(node) {
  return node.nodeName + (node instanceof HTMLElement ? (node.dataset.key ?? "") : "");
}

/** @param {HTMLElement} old @param {HTMLElement} wanted */
function copyAttributes(old, wanted) {
  for (const name of old.getAttributeNames()) if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of wanted.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
}

/** @param {Node} old @param {Node} wanted */
function patch(old, wanted) {
  if (old instanceof HTMLCanvasElement) return; // its chart's to look after
  if (old instanceof HTMLElement && wanted instanceof HTMLElement) {
    copyAttributes(old, wanted);
    patchChildren(old, [...wanted.childNodes]);
  } else if (old.nodeValue !== wanted.nodeValue) {
    old.nodeValue = wanted.nodeValue;
  }
}

/** @param {Element} parent @param {Node[]} children */
function patchChildren(parent, children) {
  /** @type {Map<string, ChildNode[]>} */
  const olds = new Map();
  for (const old of parent.childNodes) if (!olds.get(keyOf(old))?.push(old)) olds.set(keyOf(old), [old]);
  const kept = children.map((wanted) => olds.get(keyOf(wanted))?.shift());
  for (const left of olds.values()) left.forEach((old) => old.remove());
  children.forEach((wanted, at) => {
    const old = kept[at];
    if (old) patch(old, wanted);
    if (!old || old !== parent.childNodes[at]) parent.insertBefore(old ?? wanted, parent.childNodes[at] ?? null);
  });
}

/** @param {string} selector */
export const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/** What finds the focused element again, after its row has moved or its view has come back. */
export function focusKey() {
  const focused = document.activeElement;
  return focused instanceof HTMLElement ? focused.dataset.focus ?? "" : "";
}

/** @param {string} key */
export function refocus(key) {
  const [element] = [`main table [data-focus="${CSS.escape(key)}"]`, `main [data-focus="${CSS.escape(key)}"]`].map(find).filter(Boolean);
  if (document.activeElement === document.body) element?.focus({ preventScroll: true });
}

/**
 * Keeps the elements that stay, and so any selection, and the focus. A log that was at its end stays there.
 * @param {Element} parent @param {Child} content
 */
export function show(parent, content) {
  const key = focusKey(), logs = () => [...parent.querySelectorAll(".log")];
  const beingRead = logs().filter((log) => log.scrollTop + log.clientHeight < log.scrollHeight - 4);
  patchChildren(parent, [...h("div", {}, content).childNodes]);
  for (const log of logs()) if (!beingRead.includes(log)) log.scrollTop = log.scrollHeight;
  if (key) refocus(key);
}

/** Keeps nothing but a search that is being typed, which goes on in the new content's box.
 * @param {Element} parent @param {Child} content */
export function showAnew(parent, content) {
  const typedIn = parent.querySelector("[type=search]:focus");
  parent.replaceChildren();
  show(parent, content);
  const box = parent.querySelector("[type=search]");
  if (!(typedIn instanceof HTMLInputElement && box instanceof HTMLInputElement) || !box.value) return;
  box.replaceWith(typedIn);
  typedIn.defaultValue = box.value;
  typedIn.focus();
}
