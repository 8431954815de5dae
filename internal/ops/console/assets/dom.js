// Builds and updates elements. A string always becomes a text node, never markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

/** Handlers are properties, so that `patch` can carry them over. */
const handlers = ["onclick", "oninput", "onchange", "onsubmit", "onkeydown", "onpointermove", "onpointerleave", "onblur"];

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Reflect.set(element, name, value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Gives `live` the children of `wanted`, and keeps the nodes that it can, so that focus, selections and typed text
 * outlast a refresh. A node with a `data-key` is only ever matched with one of the same key.
 * @param {Element} live
 * @param {Element} wanted
 */
export function patch(live, wanted) {
  const focused = document.activeElement;
  patchChildren(live, wanted);
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** @param {Node} node */
const kindOf = (node) => `${node.nodeName} ${node instanceof Element ? node.getAttribute("data-key") : ""}`;

/**
 * @param {Element} live
 * @param {Element} wanted
 */
function patchChildren(live, wanted) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of [...live.childNodes].reverse()) {
    const same = spare.get(kindOf(node)) ?? [];
    same.push(node);
    spare.set(kindOf(node), same);
  }
  const nodes = [...wanted.childNodes].map((node) => update(spare.get(kindOf(node))?.pop(), node));
  for (const node of [...spare.values()].flat()) node.remove();
  let next = live.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else live.insertBefore(node, next);
  }
}

/**
 * @param {ChildNode | undefined} live
 * @param {ChildNode} wanted
 */
function update(live, wanted) {
  if (live instanceof Element && wanted instanceof Element) {
    for (const name of live.getAttributeNames()) if (!wanted.hasAttribute(name)) live.removeAttribute(name);
    for (const { name, value } of wanted.attributes) if (live.getAttribute(name) !== value) live.setAttribute(name, value);
    for (const name of handlers) Reflect.set(live, name, Reflect.get(wanted, name));
    patchChildren(live, wanted);
  } else if (live && live.textContent !== wanted.textContent) {
    live.textContent = wanted.textContent;
  }
  return live ?? wanted;
}

/** Asks for the page to be drawn again. */
export const redraw = () => dispatchEvent(new Event("redraw"));
