import { follower, get } from "./api.js";
import { markMoment, repaintCharts, showSeries } from "./charts.js";
import { showDecisions } from "./decisions.js";
import { button, byId, el, fill } from "./dom.js";
import { showFleet } from "./fleet.js";
import { count, dollars, moment } from "./format.js";
import { adjust, go, link, stamp, text, time } from "./state.js";
import { showStory } from "./story.js";
import { setUpTheme } from "./theme.js";

const POLL = 2000;
const PAGE = 100;
const HOUR = 3_600_000;
/** How far back from the end of the journal each button reaches. */
const RANGES = new Map([["1h", HOUR], ["6h", 6 * HOUR], ["24h", 24 * HOUR], ["7d", 168 * HOUR]]);

const parts = { range: follower("range"), fleet: follower("fleet"), decisions: follower("decisions"), story: follower("story") };
const controls = {
  search: byId("search", HTMLInputElement),
  kind: byId("kind", HTMLSelectElement),
  order: byId("order", HTMLSelectElement),
};
const scrubber = byId("scrubber", HTMLInputElement);

/** @type {import("./api.js").Overview | undefined} */
let overview;
let limit = PAGE;
let opened = "";
let failed = false;

/** @param {import("./api.js").Overview} overview */
function chosenRange({ start, end }) {
  const to = time("to") ?? end;
  const from = Math.min(time("from") ?? Math.max(start, to - (RANGES.get(text("last")) ?? Infinity)), to);
  return { from, to };
}

/** @param {import("./api.js").Overview} overview */
function showControls(overview) {
  const { from, to } = chosenRange(overview);
  byId("period").textContent = `${moment(from)} – ${moment(to)} UTC`;
  const ranges = [...RANGES].filter(([, length]) => length < overview.end - overview.start).map(([name]) => name);
  const choice = (/** @type {string} */ last) => {
    const pressed = text("last") === last && !text("from") && !text("to");
    return button(last || "All", () => go({ last, from: "", to: "", at: "" }), { "aria-pressed": `${pressed}` });
  };
  fill(byId("ranges"), ...[...ranges, ""].map(choice));
  Object.assign(scrubber, { min: from, max: to, step: Math.max(1, Math.floor((to - from) / 720)), value: time("at") ?? to });
  if (document.activeElement !== controls.search) controls.search.value = text("search");
  [controls.kind.value, controls.order.value] = [text("kind"), text("order")];
}

/** @param {number} revision */
async function drawStory(revision) {
  const [panel, subject] = [byId("story"), text("open")];
  document.title = subject ? `${subject} · Tenon` : "Tenon";
  if (!subject) {
    [panel.hidden, opened] = [true, ""];
    return;
  }
  await parts.story({ subject, revision }, (story) => {
    if (text("open") !== subject) return;
    showStory(story);
    panel.hidden = false;
    if (opened !== subject) {
      panel.scrollTop = 0;
      panel.focus();
    }
    opened = subject;
  });
}

async function draw() {
  if (!overview) return;
  const [{ revision, facts_from: knownFrom }, range] = [overview, chosenRange(overview)];
  const at = time("at") ?? range.to;
  const showMore = () => {
    limit += 4 * PAGE;
    draw().catch(warn);
  };
  showControls(overview);
  await Promise.all([
    parts.range({ ...range, revision }, ({ series, totals }) => {
      showSeries(series, knownFrom);
      const figures = [`${count(totals.nodes_removed, "node")} removed`, count(totals.evictions, "eviction")];
      byId("totals").textContent = [`${dollars(series.billed_usd)} billed`, ...figures].join(" · ");
    }),
    parts.fleet({ at, revision }, (fleet) => {
      byId("moment").textContent = `at ${moment(at)}`;
      showFleet(fleet);
      markMoment(at, fleet);
    }),
    parts.decisions({ ...range, search: text("search"), kind: text("kind"), limit, revision }, (it) => showDecisions(it, showMore)),
    drawStory(revision),
  ]);
  document.body.dataset.drawn = `${revision}`;
}

/** @param {unknown} error */
function warn(error) {
  failed = true;
  byId("live").hidden = true;
  fill(byId("warnings"), el("p", {}, `The page is not up to date, since tenon ui did not answer (${error}).`));
}

async function poll() {
  try {
    const before = overview;
    overview = await get("overview");
    const { journals, live, warnings, revision } = overview;
    byId("journals").textContent = journals.map((name, place) => (journals.length > 1 ? `${place + 1}: ${name}` : name)).join(", ");
    byId("live").hidden = !live || warnings.length > 0;
    if (failed || `${warnings}` !== `${before?.warnings}`) fill(byId("warnings"), ...warnings.map((it) => el("p", {}, it)));
    if (failed || revision !== before?.revision) await draw();
    failed = false;
  } catch (error) {
    warn(error);
  }
  setTimeout(poll, POLL);
}

/** The link is pinned to the present range and moment, which would otherwise move with a running controller. */
async function share() {
  const range = overview?.live ? chosenRange(overview) : undefined;
  const address = new URL(link(range ? { from: stamp(range.from), to: stamp(range.to), last: "" } : {}), location.href);
  const label = byId("share");
  label.textContent = await navigator.clipboard.writeText(address.href).then(() => "Copied", () => "Copy the address");
  setTimeout(() => (label.textContent = "Copy link"), POLL);
}

setUpTheme(repaintCharts);
for (const [key, control] of Object.entries(controls)) control.addEventListener("input", () => adjust({ [key]: control.value }));
scrubber.addEventListener("input", () => {
  const atEnd = Number(scrubber.max) - scrubber.valueAsNumber < Number(scrubber.step);
  adjust({ at: atEnd ? "" : stamp(scrubber.valueAsNumber) });
});
byId("ask").addEventListener("submit", (event) => {
  event.preventDefault();
  go({ open: `${new FormData(byId("ask", HTMLFormElement)).get("subject")}`.trim() });
});
byId("share").addEventListener("click", share);
addEventListener("keydown", (event) => event.key === "Escape" && text("open") && go({ open: "" }));
addEventListener("hashchange", () => draw().catch(warn));
poll();
