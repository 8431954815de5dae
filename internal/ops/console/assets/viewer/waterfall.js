// The tree of spans, with a bar for each one's time. Only the lines in view are in the page.

/** @import { Tree, TreeNode } from "./tree.js" */
import { h, island, patch, redraw, svg } from "../dom.js";
import { exact, latency } from "../format.js";
import { hasFailed, lineage } from "./tree.js";

/** In pixels, as in the style sheet. */
const lineHeight = 28;
const widestIndent = 14;
/** So many lines are drawn beyond each edge. */
const margin = 5;

export class Waterfall {
  /** @type {Tree | undefined} */
  #tree;
  /** @type {TreeNode[]} */
  #lines = [];
  /** @type {Set<string>} */
  #collapsed = new Set();
  #search = "";
  /** @type {TreeNode[] | undefined} */
  #matches;
  #chosen = "";
  /** The button that was last used, and the span that it led to. */
  #stepped = "";
  /** The span that the arrow keys are at. */
  #cursor = "";
  /**
   * A span to bring into view as soon as the tree has it.
   * @type {string | undefined}
   */
  #sought;
  /** @type {{scroller: HTMLElement, space: HTMLElement, sheet: HTMLElement} | undefined} */
  #page;

  /** @param {(id: string, byHand: boolean) => void} choose `byHand` says that the span's own line was used */
  constructor(choose) {
    this.choose = choose;
  }

  /**
   * @param {Tree} tree
   * @param {string} chosen a span's id, or "" for the trace
   * @param {string} progress says how much of the tree is there, if not all
   */
  render(tree, chosen, progress) {
    if (chosen !== this.#chosen) this.#sought = this.#cursor = this.#chosen = chosen;
    if (tree !== this.#tree) {
      this.#tree = tree;
      this.#match();
    }
    // The page has one patch at a time, and the lines have their own.
    queueMicrotask(() => this.#draw());
    const attributes = { class: "spans", role: "tree", tabindex: 0, "aria-label": "Spans" };
    return h(
      "section",
      { class: "card waterfall" },
      this.#toolbar(tree),
      progress && h("small", { class: "progress", role: "status" }, progress),
      island("spans", attributes, (element) => this.#mount(element)),
    );
  }

  /** @param {Tree} tree */
  #toolbar(tree) {
    /** @param {{target: HTMLInputElement}} event */
    const oninput = ({ target }) => {
      this.#search = target.value.trim();
      this.#collapsed.clear();
      this.#match();
      this.#sought = this.#matches ? this.#matches[0]?.span.id : this.#chosen;
      redraw();
    };
    /** @param {KeyboardEvent} event */
    const onkeydown = (event) => event.key === "Enter" && this.#step("Found", this.#matches ?? []);
    const isOpen = this.#collapsed.size === 0;
    const toggleAll = () => {
      const parents = tree.nodes.filter((node) => node.depth > 0 && node.descendants > 0);
      // A single root stays open, or one line would be all that is left.
      const folded = parents.filter((node) => node.descendants < tree.nodes.length - 2);
      this.#collapsed = new Set(isOpen ? (folded.length > 0 ? folded : parents).map((node) => node.span.id) : []);
      this.#sought = isOpen ? "" : this.#chosen;
      this.#layOut();
      redraw();
    };
    const search = { type: "search", name: "spans", placeholder: "Search spans", "aria-label": "Search spans", autocomplete: "off" };
    return h(
      "div",
      { class: "toolbar" },
      h("input", { ...search, value: this.#search, oninput, onkeydown }),
      this.#matches && this.#stepper("Found", this.#matches, "Go to the next match"),
      tree.failed.length > 0 && this.#stepper("Failed", tree.failed, "Go to the next failed span"),
      tree.slowest.length > 0 &&
        this.#stepper("Slowest", tree.slowest, "Go to the next slowest span, by the time that it spent outside its children"),
      h("button", { type: "button", "data-key": "all", onclick: toggleAll }, isOpen ? "Collapse" : "Expand"),
    );
  }

  /**
   * @param {"Found" | "Failed" | "Slowest"} label
   * @param {TreeNode[]} nodes
   * @param {string} title
   */
  #stepper(label, nodes, title) {
    const at = this.#place(label, nodes) + 1;
    const count = at > 0 ? `${exact(at)}/${exact(nodes.length)}` : label !== "Slowest" && exact(nodes.length);
    const attributes = { type: "button", class: label === "Failed" && "danger", title, "data-key": label };
    return h("button", { ...attributes, onclick: () => this.#step(label, nodes) }, label, count && ` ${count}`);
  }

  /**
   * Returns how far a button has come, or -1. Each starts afresh when a span has been chosen in another way.
   * @param {string} label
   * @param {TreeNode[]} nodes
   */
  #place(label, nodes) {
    const chosen = this.#tree?.byId.get(this.#chosen);
    return chosen && this.#stepped === `${label} ${this.#chosen}` ? nodes.indexOf(chosen) : -1;
  }

  /**
   * @param {string} label
   * @param {TreeNode[]} nodes
   */
  #step(label, nodes) {
    const next = nodes[(this.#place(label, nodes) + 1) % nodes.length];
    if (!next) return;
    this.#sought = next.span.id;
    this.#stepped = `${label} ${next.span.id}`;
    this.choose(next.span.id, false);
  }

  #match() {
    this.#matches = this.#search ? this.#tree?.search(this.#search) : undefined;
    this.#layOut();
  }

  /** @param {TreeNode[]} also nodes to show that a search would hide */
  #layOut(also = []) {
    this.#lines = this.#tree?.lines(this.#collapsed, this.#matches?.concat(also)) ?? [];
  }

  /** @param {TreeNode} node */
  #toggle(node) {
    if (!this.#collapsed.delete(node.span.id)) this.#collapsed.add(node.span.id);
    this.#layOut();
    redraw();
  }

  /** @param {HTMLElement} scroller */
  #mount(scroller) {
    const sheet = h("div", { role: "presentation" });
    const space = h("div", { role: "presentation" }, sheet);
    scroller.append(space);
    scroller.onscroll = () => this.#draw();
    scroller.onkeydown = (event) => this.#onKey(event);
    new ResizeObserver(() => requestAnimationFrame(() => this.#draw())).observe(scroller);
    this.#page = { scroller, space, sheet };
    this.#sought = this.#chosen;
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const at = Math.max(
      this.#lines.findIndex((line) => line.span.id === this.#cursor),
      0,
    );
    const node = this.#lines[at];
    const isOpen = node.descendants > 0 && !this.#collapsed.has(node.span.id);
    /** @param {TreeNode | undefined} to */
    const move = (to) => {
      this.#sought = this.#cursor = (to ?? node).span.id;
      this.#draw();
    };
    /** @type {Record<string, (() => void) | undefined>} */
    const keys = {
      ArrowDown: () => move(this.#lines[at + 1]),
      ArrowUp: () => move(this.#lines[at - 1]),
      Home: () => move(this.#lines[0]),
      End: () => move(this.#lines.at(-1)),
      ArrowLeft: () => (isOpen ? this.#toggle(node) : move(node.parent)),
      ArrowRight: () => (isOpen ? move(this.#lines[at + 1]) : node.descendants > 0 && this.#toggle(node)),
      Enter: () => this.choose(node.span.id, true),
    };
    const action = keys[event.key];
    if (!action || event.altKey || event.metaKey) return;
    event.preventDefault();
    action();
  }

  /** Opens what hides the span that is sought, and returns its line, or -1. */
  #uncover() {
    const node = this.#sought === undefined ? undefined : this.#tree?.byId.get(this.#sought);
    if (!node) return -1;
    this.#sought = undefined;
    if (!this.#lines.includes(node)) {
      for (const ancestor of lineage(node.parent)) this.#collapsed.delete(ancestor.span.id);
      this.#layOut([node]);
    }
    return this.#lines.indexOf(node);
  }

  #draw() {
    if (!this.#page?.scroller.isConnected) return;
    const { scroller, space, sheet } = this.#page;
    const sought = this.#uncover();
    space.style.height = `${this.#lines.length * lineHeight}px`;
    const top = sought * lineHeight;
    if (sought >= 0 && (top < scroller.scrollTop || top + lineHeight > scroller.scrollTop + scroller.clientHeight)) {
      scroller.scrollTop = top - scroller.clientHeight / 2;
    }
    const first = Math.max(Math.floor(scroller.scrollTop / lineHeight) - margin, 0);
    const shown = this.#lines.slice(first, first + Math.ceil(scroller.clientHeight / lineHeight) + 2 * margin);
    sheet.style.translate = `0 ${first * lineHeight}px`;
    const indent = indentation(shown, scroller.clientWidth / 4);
    const lines = shown.map((node, i) => this.#line(node, `line-${first + i}`, indent));
    patch(sheet, h("div", {}, lines));
    const cursor = shown.findIndex((node) => node.span.id === this.#cursor);
    scroller.setAttribute("aria-activedescendant", cursor < 0 ? "" : `line-${first + cursor}`);
  }

  /**
   * @param {TreeNode} node
   * @param {string} id
   * @param {{base: number, step: number}} indent
   */
  #line(node, id, { base, step }) {
    const { span, depth, descendants, failures } = node;
    const isCollapsed = this.#collapsed.has(span.id);
    const kind = hasFailed(span) ? "failed" : span.level === "WARNING" ? "warned" : span.model ? "model" : "";
    /** @param {Event} event */
    const toggle = (event) => {
      event.stopPropagation();
      this.#toggle(node);
    };
    const attributes = {
      id,
      class: `span ${kind} ${span.id === this.#cursor ? "cursor-at" : ""}`,
      role: "treeitem",
      title: span.name,
      "aria-level": depth + 1,
      "aria-selected": String(span.id === this.#chosen),
      "aria-expanded": descendants > 0 && String(!isCollapsed),
      "data-key": span.id,
      onclick: () => this.choose(span.id, true),
    };
    const label = h(
      "div",
      { class: "label" },
      base > 0 && h("small", { class: "depth", title: "Depth" }, exact(depth)),
      // The page's policy allows no style attribute, and a drawing has a width without one.
      svg("svg", { width: (depth - base) * step, height: 1 }),
      h("i", { class: "twist", onclick: descendants > 0 && toggle }),
      h("bdi", {}, span.name || "Unnamed"),
      hasFailed(span) && h("b", { class: "count" }, "Error"),
      isCollapsed && failures > 0 && h("b", { class: "count" }, `${exact(failures)} failed`),
      h("small", {}, isCollapsed ? `+${exact(descendants)}` : span.type !== "SPAN" && !hasFailed(span) && span.type.toLowerCase()),
    );
    return h("div", attributes, label, this.#bar(node), h("small", {}, span.duration !== null && latency(span.duration / 1e6)));
  }

  /** @param {TreeNode} node */
  #bar({ span }) {
    const whole = this.#lines[0].span;
    const percent = 100 / Math.max(whole.duration ?? 0, 1);
    const width = Math.min(Math.max((span.duration ?? 0) * percent, 1), 100);
    const x = Math.min((span.start - whole.start) * percent, 100 - width);
    return svg("svg", { class: "bar", "aria-hidden": "true" }, svg("rect", { x: `${x}%`, width: `${width}%`, height: "100%", rx: 1 }));
  }
}

/**
 * Fits the indents of some lines into a width. Deep in a tree, they count from the shallowest of those lines.
 * @param {TreeNode[]} nodes
 * @param {number} width
 */
function indentation(nodes, width) {
  const depths = nodes.map((node) => node.depth);
  const deepest = Math.max(...depths, 1);
  const base = deepest * widestIndent > 2 * width ? Math.min(...depths) : 0;
  return { base, step: Math.min(widestIndent, width / Math.max(deepest - base, 1)) };
}
