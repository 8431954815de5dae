// The frame around the pages: signing in, navigation, and whether what is shown is live.

/** @import { Overview, Page } from "./types.js" */
import { call, Feed } from "./api.js";
import { closeDialog, field } from "./dialog.js";
import { h, patch } from "./dom.js";
import { clock, duration, exact } from "./format.js";
import { deadLetters } from "./pages/deadletters.js";
import { partitions } from "./pages/partitions.js";
import { pipeline } from "./pages/pipeline.js";
import { replays } from "./pages/replays.js";
import { stage } from "./pages/stage.js";
import { tenants } from "./pages/tenants.js";
import { traces } from "./pages/traces.js";
import { unpriced } from "./pages/unpriced.js";
import { badge, button, note, notice } from "./parts.js";
import { signIn, signOut, token } from "./session.js";

/** @type {Page[]} */
const pages = [pipeline, traces, tenants, partitions, deadLetters, unpriced, replays, stage];

/** How much later than due an answer may be before the page says so. */
const patience = 5000;

/** @type {Feed<Overview>} */
const overview = new Feed(1900, () => call("overview"));
let refused = false;
/** A hidden tab asks nothing, so its data is old without anything being wrong. */
let shownAt = Date.now();

function route() {
  const [, path, argument = ""] = location.hash.split("/");
  const page = pages.find((p) => p.path === path) ?? pipeline;
  return { page, argument, feeds: [overview, ...(page.feeds?.(argument) ?? [])] };
}

const brand = () => h("span", { class: "brand" }, h("img", { src: "assets/icon.svg", alt: "" }), "Tracefold");

function signInForm() {
  /** @param {SubmitEvent & {target: HTMLFormElement}} event */
  const onsubmit = (event) => {
    event.preventDefault();
    signIn(String(new FormData(event.target).get("token")));
    refused = false;
    refresh();
  };
  const form = h(
    "form",
    { class: "card", onsubmit },
    h("h1", {}, brand()),
    field("Admin token", { name: "token", type: "password", required: true, autofocus: true }),
    h("p", { class: "failure", role: "alert" }, refused && "That is not this installation’s admin token."),
    h("button", { type: "submit", class: "primary" }, "Sign in"),
    note(
      h("code", {}, "tracefold up"),
      " prints a link that signs you in. For ",
      h("code", {}, "tracefold serve"),
      ", the token is the value of ",
      h("code", {}, "TRACEFOLD_ADMIN_TOKEN"),
      ".",
    ),
  );
  return h("main", { class: "sign-in", "data-key": "sign-in" }, form);
}

/** @param {Page} current */
function navigation(current) {
  const links = pages.map((page) => {
    const count = overview.value && page.count?.(overview.value);
    const attributes = { href: `#/${page.path}`, "aria-current": page === current && "page" };
    return page.title && h("a", attributes, page.title, !!count && h("span", { class: "count" }, exact(count)));
  });
  return h("nav", { "aria-label": "Pages" }, links);
}

/** @param {{at: number, error: string}} feed */
function staleNotice(feed) {
  const age = feed.at ? `What you see is from ${clock(feed.at)}, ${duration(Math.round((Date.now() - feed.at) / 1000))} ago. ` : "";
  const cause = feed.error || "Tracefold is slow to answer. It may be waiting for Kafka.";
  return notice("bad", "Not live", h("p", { role: "alert" }, cause), note(`${age}The console keeps trying.`));
}

function frame() {
  const { page, argument, feeds } = route();
  const stale = feeds.find((feed) => feed.error || Date.now() - Math.max(feed.at, feed.madeAt, shownAt) > feed.interval + patience);
  const fresh = Date.now() - overview.at < overview.interval + patience;
  const leave = () => {
    signOut();
    location.reload();
  };
  const trouble = stale ? "Not live · " : overview.value?.diagnosis ? "Stuck · " : "";
  document.title = `${trouble}${page.title ?? argument} · Tracefold`;
  const liveness = stale ? badge("bad", "Not live") : fresh ? badge("good", "Live") : badge("plain", "Updating");
  const content = overview.value ? page.render(overview.value, argument) : !stale && note("Loading…");
  return [
    h("header", {}, brand(), navigation(page), h("div", { class: "session" }, liveness, button("Sign out", leave))),
    h(
      "main",
      {},
      stale && staleNotice(stale),
      h("div", { class: stale || !fresh ? "page stale" : "page", "data-key": page.path + (page.key?.(argument) ?? argument) }, content),
    ),
  ];
}

/** Also asks for what is due, so that a page which has come to need more data gets it at once. */
function draw() {
  if (token() && !document.hidden) for (const feed of route().feeds) feed.poll();
  const app = document.getElementById("app");
  if (app) patch(app, h("div", {}, token() ? frame() : signInForm()));
}

function refresh() {
  shownAt = Date.now();
  if (token()) for (const feed of route().feeds) feed.refresh();
  draw();
}

addEventListener("redraw", draw);
addEventListener("acted", refresh);
addEventListener("hashchange", () => {
  closeDialog();
  scrollTo(0, 0);
  refresh();
});
addEventListener("refused", () => {
  refused = true;
  closeDialog();
  draw();
  document.querySelector("input")?.focus();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
setInterval(() => document.hidden || draw(), 1000);
refresh();
