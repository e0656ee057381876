/**
 * @typedef {{position: number, time: string, journal?: number}} Place
 * @typedef {{
 *   journals: string[], live: boolean, revision: number, warnings: string[], start: number, end: number,
 *   facts_from: number,
 * }} Overview
 * @typedef {{times: number[], hourly_cost: number[], nodes: number[], pending_pods: number[], billed_usd: number}} Series
 * @typedef {{series: Series, totals: {decisions: number, nodes_removed: number, evictions: number}}} Range
 * @typedef {{
 *   name: string, subject: string, node_pool: string | null, instance_type: string | null, zone: string | null,
 *   capacity_type: string | null, hourly_price: number | null, state: string, pods: number, cpu: number,
 *   memory: number, allocatable_cpu: number, allocatable_memory: number,
 * }} FleetNode
 * @typedef {Place & {nodes: FleetNode[], pending: Record<string, number>}} Fleet
 * @typedef {Place & {subject: string, kind: string, outcome: string | null, text: string, hourly_change: number}} Decision
 * @typedef {{total: number, items: Decision[]}} Decisions
 * @typedef {Place & {event: string, text: string, details?: string[], routine: boolean}} Line
 * @typedef {{
 *   subject: string, description: string, state: string, summary: string[], events: Line[],
 *   wait_stages?: {stage: string, seconds: number}[], links: Record<string, string>,
 * }} Story
 * @typedef {{asked: string, ambiguous: boolean, near: string[]}} Unknown
 * @typedef {{overview: Overview, range: Range, fleet: Fleet, decisions: Decisions, story: Story | Unknown}} Answers
 */

/**
 * @template {keyof Answers} Route
 * @param {Route} route
 * @param {Record<string, string | number>} query
 * @returns {Promise<Answers[Route]>}
 */
export async function get(route, query = {}) {
  const search = new URLSearchParams(Object.entries(query).map(([name, value]) => [name, `${value}`]));
  const response = await fetch(`api/${route}?${search}`);
  if (!response.ok && !(route === "story" && response.status === 404)) throw new Error(await response.text());
  return response.json();
}

/**
 * Keeps one part of the page in step with a query. It asks only when the query or the journal has changed, and drops
 * an answer that a later question has overtaken.
 * @template {keyof Answers} Route
 * @param {Route} route
 */
export function follower(route) {
  /** @type {{key: string, answer: Promise<Answers[Route]>} | undefined} */
  let asked;
  let turn = 0;
  /**
   * @param {Record<string, string | number>} query
   * @param {(answer: Answers[Route]) => void} show
   */
  return async (query, show) => {
    const [key, own] = [JSON.stringify(query), ++turn];
    if (asked?.key !== key) asked = { key, answer: get(route, query) };
    try {
      const answer = await asked.answer;
      if (own === turn) show(answer);
    } catch (error) {
      asked = undefined;
      throw error;
    }
  };
}
