import { deepEqual, ok } from "node:assert/strict";
import { test } from "node:test";
import { pieces, preview, readable } from "../assets/viewer/text.js";
import { seeded } from "./random.js";

test("JSON is readable in any script, also within JSON", () => {
  deepEqual(readable(String.raw`{"a":"{\"b\":\"\\u6771\\u4eac\"}"}`), '{\n  "a": {\n    "b": "東京"\n  }\n}');
  deepEqual(readable(String.raw`["one\ntwo","C:\\new"]`), '[\n  "one\ntwo",\n  "C:\\\\new"\n]');
  deepEqual(readable(String.raw`"\u041f\u0440\u0438"`), "При");
  deepEqual(readable(String.raw`{"cut":"\u6771`), '{"cut":"東');
  deepEqual(readable(String.raw`Write \u6771 in C:\new`), String.raw`Write \u6771 in C:\new`);
  ok(readable("[".repeat(100_000) + "]".repeat(100_000)).startsWith("[[["));
});

test("a preview is readable wherever the input was cut", () => {
  const input = String.raw`[{"role":"user","content":"\u6771\u4eac \"\ud83d\ude00\"\nok"}]`;
  deepEqual(preview(input), '東京 "😀" ok');
  for (let end = input.indexOf("\\u4eac"); end < input.length; end++) {
    ok('東京 "😀" ok'.startsWith(preview(input.slice(0, end))), preview(input.slice(0, end)));
    encodeURIComponent(preview(input.slice(0, end)));
  }
  deepEqual(preview('[{"role":"system","content":"Be brief"},{"role":"user","content":"Hi"},{"role":"assistant","content":"He'), "Hi");
  deepEqual(preview(String.raw`{"city":"K\u00f6ln"}`), '{"city":"Köln"}');
});

test("the pieces of a text are the text, and cut no character", () => {
  const draw = seeded(5);
  for (let i = 0; i < 300; i++) {
    const text = Array.from({ length: draw(200) }, () => ["a", "😀", "😀", " ", "\n"][draw(2 + draw(4))]).join("");
    const cut = pieces(text, 10);
    deepEqual(cut.join(""), text);
    for (const piece of cut) ok(piece.length <= 10 && encodeURIComponent(piece));
  }
});
