import { badge, button, byId, el, fill, tone } from "./dom.js";
import { count, moment, position } from "./format.js";
import { link } from "./state.js";

/** @typedef {import("./api.js").Story} Story */

const ROUTINE_LINES = 12;
const STAGE_TONES = ["amber", "blue", "violet", "green", "red", ""];

/** The subject whose story is shown in full. */
let unfolded = "";

/**
 * The text, with each name that has a story of its own as a link, and times as the rest of the page has them.
 * @param {string} text
 * @param {Story["links"]} links
 */
function linked(text, links) {
  return text.split(/([.,:;]?(?:[ ()]|$))/).map((word) => {
    if (Object.hasOwn(links, word)) return el("a", { href: link({ open: links[word] }) }, word);
    return /^\d{4}-\d\d-\d\dT[\d:]{8}Z$/.test(word) ? el("time", { datetime: word }, moment(Date.parse(word))) : word;
  });
}

/**
 * @param {import("./api.js").Line} line
 * @param {Story["links"]} links
 */
function event(line, links) {
  const when = `${moment(Date.parse(line.time))} · position ${position(line)}`;
  return el(
    "li",
    { class: tone(line.event) },
    el("a", { class: "muted number", href: link({ at: line.time }), title: "Show the fleet at this moment" }, when),
    el("p", {}, ...linked(line.text, links)),
    line.details && el("ul", {}, ...line.details.map((detail) => el("li", {}, ...linked(detail, links)))),
  );
}

/** @param {NonNullable<Story["wait_stages"]>} stages */
function waitChart(stages) {
  const toneOf = (/** @type {number} */ place) => STAGE_TONES[place % STAGE_TONES.length];
  const bars = stages.map(({ seconds }, place) => {
    const bar = el("span", { class: toneOf(place) });
    bar.style.flexGrow = `${seconds * 1000}`;
    return bar;
  });
  const legend = stages.map(({ stage, seconds }, place) => el("li", { class: toneOf(place) }, `${seconds.toFixed(1)}s ${stage}`));
  return el("div", {}, el("div", { class: "stages" }, ...bars), el("ul", { class: "legend" }, ...legend));
}

/**
 * @param {string} title
 * @param {string} [state]
 */
function header(title, state) {
  return el("header", {}, el("h2", {}, title), state && badge(state), el("a", { href: link({ open: "" }), "aria-label": "Close" }, "×"));
}

/** @param {Story | import("./api.js").Unknown} story */
export function showStory(story) {
  if ("near" in story) {
    const finding = story.ambiguous ? "That could mean several things." : "The journal knows nothing by that name.";
    const near = story.near.map((subject) => el("li", {}, el("a", { href: link({ open: subject }) }, subject)));
    const text = near.length ? `${finding} Did you mean one of these?` : finding;
    fill(byId("story"), header(story.asked), el("p", { class: "summary" }, text), el("ul", { class: "near" }, ...near));
    return;
  }
  const routine = story.events.filter((line) => line.routine);
  const hidden = new Set(unfolded === story.subject ? [] : routine.slice(0, -ROUTINE_LINES));
  const unfold = () => {
    unfolded = story.subject;
    showStory(story);
  };
  fill(
    byId("story"),
    header(story.subject, story.state),
    el("p", { class: "muted" }, ...linked(story.description, story.links)),
    el("div", { class: "summary" }, ...story.summary.map((text) => el("p", {}, ...linked(text, story.links)))),
    story.wait_stages && waitChart(story.wait_stages),
    hidden.size > 0 && button(`Show ${count(hidden.size, "earlier event")}`, unfold),
    el("ol", { class: "events" }, ...story.events.filter((line) => !hidden.has(line)).map((line) => event(line, story.links))),
  );
}
