// Shows an input, an output or metadata, with the media that it names.
/** @import { Child } from "./dom.js" */
import { call, messageOf } from "./api.js";
import { h, redraw } from "./dom.js";
import { exact } from "./format.js";
import { note } from "./parts.js";

const mostCharacters = 200_000;
const mostMedia = 20;
const mediaToken = /@@@langfuseMedia:type=[^|]*\|id=([\w-]{22})\|/g;

/**
 * The media of the latest fields that were shown, oldest first.
 * @type {Map<string, {url?: string, type?: string, error?: string}>}
 */
const loaded = new Map();

/**
 * @param {string} projectId
 * @param {string} title
 * @param {unknown} value
 * @returns {Child[]}
 */
export function content(projectId, title, value) {
  if (value === null) return [];
  const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
  const ids = [...new Set([...text.matchAll(mediaToken)].map(([, id]) => id))].slice(0, mostMedia);
  return [
    h("h3", {}, title),
    h("pre", { tabindex: 0 }, text.slice(0, mostCharacters)),
    text.length > mostCharacters && note(`These are the first ${exact(mostCharacters)} of ${exact(text.length)} characters.`),
    ...ids.map((id) => medium(`projects/${encodeURIComponent(projectId)}/media/${id}`, id)),
  ];
}

/** @param {string} path */
function load(path) {
  const entry = loaded.get(path) ?? {};
  if (!loaded.delete(path)) {
    call(path)
      .then(({ contentType, base64 }) => {
        const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
        Object.assign(entry, { type: contentType, url: URL.createObjectURL(new Blob([bytes], { type: contentType })) });
      })
      .catch((error) => Object.assign(entry, { error: messageOf(error) }))
      .finally(redraw);
  }
  loaded.set(path, entry);
  for (const [old, { url = "" }] of [...loaded].slice(0, -3 * mostMedia)) {
    URL.revokeObjectURL(url);
    loaded.delete(old);
  }
  return entry;
}

/**
 * @param {string} path
 * @param {string} id
 */
function medium(path, id) {
  const { url, type = "", error } = load(path);
  const [kind] = type.split("/");
  if (!url) return note(error ? `Medium ${id}: ${error}` : "Loading a medium…");
  if (kind === "image") return h("img", { src: url, alt: `Medium ${id}`, "data-key": id });
  if (kind === "audio" || kind === "video") return h(kind, { src: url, controls: true, "data-key": id });
  return h("a", { class: "button", href: url, download: id, "data-key": id }, `Download ${id}`);
}
