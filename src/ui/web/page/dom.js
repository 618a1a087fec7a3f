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
  const keys = new Set(children.map(keyOf));
  for (const old of [...parent.childNodes]) if (!keys.has(keyOf(old))) old.remove();
  children.forEach((wanted, at) => {
    const old = parent.childNodes[at];
    if (old && keyOf(old) === keyOf(wanted)) patch(old, wanted);
    else parent.insertBefore(wanted, old ?? null);
  });
  while (parent.childNodes.length > children.length) parent.lastChild?.remove();
}

/**
 * Keeps the elements that stay, and so the focus and any selection.
 * @param {Element} parent @param {Child} content
 */
export function show(parent, content) {
  patchChildren(parent, [...h("div", {}, content).childNodes]);
}
