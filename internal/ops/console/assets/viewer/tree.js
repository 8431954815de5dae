// The spans of a trace as a tree. Nothing here recurses, because a tree may be as deep as it has spans.

/** @import { TreeSpan } from "../types.js" */

/**
 * @typedef {object} TreeNode
 * @property {TreeSpan} span
 * @property {TreeNode | undefined} parent
 * @property {number} depth
 * @property {number} descendants they follow it in the tree's nodes
 * @property {number} failures among its descendants
 * @property {number} ownTime in microseconds, during which none of its children ran
 */

const mostSlowest = 10;

/** @param {TreeSpan} span */
export const hasFailed = (span) => span.level === "ERROR";

/** @param {TreeSpan} span */
const endOf = (span) => span.start + Math.max(span.duration ?? 0, 0);

/**
 * @param {TreeSpan} span
 * @param {TreeSpan[]} children in order of their start
 */
function ownTime(span, children) {
  let idle = 0;
  let busyUntil = span.start;
  for (const child of children) {
    idle += Math.max(Math.min(child.start, endOf(span)) - busyUntil, 0);
    busyUntil = Math.max(busyUntil, endOf(child));
  }
  return idle + Math.max(endOf(span) - busyUntil, 0);
}

export class Tree {
  /**
   * Each follows its parent. The first stands for the trace, and has the id "".
   * @type {TreeNode[]}
   */
  nodes = [];
  /** @type {Map<string, TreeNode>} */
  byId = new Map();

  /**
   * A span whose parent is missing, or is its own descendant, hangs from the trace.
   * @param {{name: string, latency: number}} trace
   * @param {TreeSpan[]} spans in order of their start
   */
  constructor(trace, spans) {
    const ids = new Set(spans.map((span) => span.id));
    /** @type {Map<string, TreeSpan[]>} */
    const children = new Map();
    for (const span of spans) {
      const parent = ids.has(span.parent) ? span.parent : "";
      const siblings = children.get(parent);
      if (siblings) siblings.push(span);
      else children.set(parent, [span]);
    }
    const start = spans[0]?.start ?? 0;
    this.#add({ id: "", parent: "", name: trace.name, type: "TRACE", level: "", start, duration: trace.latency * 1e6 }, children);
    for (const span of spans) this.#add(span, children);
    for (const { span, parent, descendants, failures } of this.nodes.toReversed()) {
      if (!parent) continue;
      parent.descendants += descendants + 1;
      parent.failures += failures + Number(hasFailed(span));
    }
    this.failed = this.nodes.filter((node) => hasFailed(node.span));
    // By its whole duration, the root would always be the slowest.
    this.slowest = this.nodes
      .filter((node) => node.parent && node.ownTime > 0)
      .sort((a, b) => b.ownTime - a.ownTime)
      .slice(0, mostSlowest);
  }

  /**
   * Adds a span and its descendants, unless it is there.
   * @param {TreeSpan} top
   * @param {Map<string, TreeSpan[]>} children
   */
  #add(top, children) {
    /** @type {{span: TreeSpan, parent: TreeNode | undefined}[]} */
    const stack = [{ span: top, parent: this.nodes[0] }];
    for (let next = stack.pop(); next; next = stack.pop()) {
      const { span, parent } = next;
      if (this.byId.has(span.id)) continue;
      const below = children.get(span.id) ?? [];
      const node = { span, parent, depth: parent ? parent.depth + 1 : 0, descendants: 0, failures: 0, ownTime: ownTime(span, below) };
      this.nodes.push(node);
      this.byId.set(span.id, node);
      for (let i = below.length - 1; i >= 0; i--) stack.push({ span: below[i], parent: node });
    }
  }

  /**
   * Returns the spans with each word in their name, type, model, level or id, in any letter case.
   * @param {string} text
   */
  search(text) {
    const words = text.toLowerCase().match(/\S+/g) ?? [];
    return this.nodes.filter(({ span, parent }) => {
      const said = `${span.name} ${span.type} ${span.model ?? ""} ${span.level === "DEFAULT" ? "" : span.level}`.toLowerCase();
      return parent && words.every((word) => said.includes(word) || span.id.toLowerCase() === word);
    });
  }

  /**
   * Returns the nodes in view. With matches, those are the matches and their ancestors.
   * @param {Set<string>} collapsed
   * @param {TreeNode[]} [matches]
   */
  lines(collapsed, matches) {
    /** @type {Set<TreeNode>} */
    const wanted = new Set([this.nodes[0]]);
    for (const match of matches ?? []) {
      for (const node of lineage(match)) {
        if (wanted.has(node)) break;
        wanted.add(node);
      }
    }
    const lines = [];
    for (let i = 0; i < this.nodes.length; i++) {
      const node = this.nodes[i];
      const isShown = !matches || wanted.has(node);
      if (isShown) lines.push(node);
      if (!isShown || collapsed.has(node.span.id)) i += node.descendants;
    }
    return lines;
  }
}

/**
 * Yields a node, and then its ancestors.
 * @param {TreeNode | undefined} node
 */
export function* lineage(node) {
  for (let next = node; next; next = next.parent) yield next;
}
