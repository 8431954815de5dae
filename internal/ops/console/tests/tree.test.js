import { deepEqual, ok } from "node:assert/strict";
import { test } from "node:test";
import { lineage, Tree } from "../assets/viewer/tree.js";
import { seeded } from "./random.js";

const trace = { name: "run", latency: 1 };

/**
 * @param {string} id
 * @param {string} parent
 */
const span = (id, parent, start = 0, duration = 1, level = "DEFAULT") => ({ id, parent, name: id, type: "SPAN", level, start, duration });

/** @param {import("../assets/viewer/tree.js").TreeNode[]} nodes */
const ids = (nodes) => nodes.map((node) => node.span.id);

test("each span is in the tree once, whatever its parent", () => {
  const draw = seeded(9);
  for (let round = 0; round < 300; round++) {
    const count = 1 + draw(25);
    const spans = Array.from({ length: count }, (_, i) => span(`s${i}`, `s${draw(count + 2)}`, i, 1, draw(4) ? "DEFAULT" : "ERROR"));
    const tree = new Tree(trace, [...spans, spans[0]]);
    deepEqual(ids(tree.nodes).sort(), ["", ...spans.map((s) => s.id)].sort());
    const collapsed = new Set(spans.filter(() => draw(4) === 0).map((s) => s.id));
    for (const [i, node] of tree.nodes.entries()) {
      const below = tree.nodes.filter((other) => [...lineage(other.parent)].includes(node));
      deepEqual(ids(tree.nodes.slice(i + 1, i + 1 + node.descendants)), ids(below));
      deepEqual(node.failures, below.filter((other) => other.span.level === "ERROR").length);
      ok(node.depth < 2 || node.parent?.span.id === node.span.parent);
    }
    const open = tree.nodes.filter((node) => !ids([...lineage(node.parent)]).some((id) => collapsed.has(id)));
    deepEqual(ids(tree.lines(collapsed)), ids(open));
  }
});

test("a tree may be as deep as it has spans", () => {
  const tree = new Tree(
    trace,
    Array.from({ length: 100_000 }, (_, i) => span(`s${i}`, `s${i - 1}`)),
  );
  deepEqual(tree.nodes.at(-1)?.depth, 100_000);
  deepEqual(tree.lines(new Set(), tree.search("s9999")).length, 100_001);
});

test("the slowest span is the one that spent most time outside its children", () => {
  const spans = [span("root", "", 0, 100), span("a", "root", 0, 60), span("inner", "a", 5, 50), span("b", "root", 50, 45)];
  const slowest = new Tree(trace, spans).slowest.map((node) => `${node.span.id} ${node.ownTime}`);
  deepEqual(slowest, ["inner 50", "b 45", "a 10", "root 5"]);
});

test("a search shows its matches with their ancestors", () => {
  const tree = new Tree(trace, [span("root", ""), span("Поиск", "root", 1, 1, "ERROR"), span("below", "Поиск"), span("other", "root")]);
  deepEqual(ids(tree.lines(new Set(), tree.search(" error ПОИСК"))), ["", "root", "Поиск"]);
  deepEqual(ids(tree.lines(new Set(), tree.search("nothing"))), [""]);
});
