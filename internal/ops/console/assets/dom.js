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
 * The islands that have been asked for since the last `patch`.
 * @type {Map<Element, () => void>}
 */
const unbuilt = new Map();

/**
 * An element that looks after its own content. `build` runs once, when the element has entered the page, and `patch`
 * leaves it alone for as long as its key stays the same.
 * @param {string} key
 * @param {Attributes} attributes
 * @param {(element: HTMLElement) => void} build
 */
export function island(key, attributes, build) {
  const element = h("div", { ...attributes, "data-key": key });
  unbuilt.set(element, () => build(element));
  return element;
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
  const islands = [...unbuilt];
  unbuilt.clear();
  for (const [element, build] of islands) if (element.isConnected) build();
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
    if (unbuilt.has(wanted)) return live;
    for (const name of live.getAttributeNames()) if (!wanted.hasAttribute(name)) live.removeAttribute(name);
    for (const { name, value } of wanted.attributes) if (live.getAttribute(name) !== value) live.setAttribute(name, value);
    for (const name of handlers) Reflect.set(live, name, Reflect.get(wanted, name));
    if (live instanceof HTMLSelectElement && wanted instanceof HTMLSelectElement) patchOptions(live, wanted);
    else patchChildren(live, wanted);
  } else if (live && live.textContent !== wanted.textContent) {
    live.textContent = wanted.textContent;
  }
  return live ?? wanted;
}

/**
 * A browser changes the choice when options come and go. The person's choice holds until the page makes another.
 * @param {HTMLSelectElement} live
 * @param {HTMLSelectElement} wanted
 */
function patchOptions(live, wanted) {
  /** @param {HTMLSelectElement} select */
  const given = (select) => select.querySelector("[selected]")?.getAttribute("value");
  const value = given(live) === given(wanted) ? live.value : wanted.value;
  patchChildren(live, wanted);
  if (live.value !== value) live.value = value;
  if (live.selectedIndex < 0) live.selectedIndex = 0;
}

/** Asks for the page to be drawn again. */
export const redraw = () => dispatchEvent(new Event("redraw"));
