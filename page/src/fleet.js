// The fleet: what waits for you, what is not well, and a page of all provisioners.
import { address, filterBar, hrefOf, pager } from "./address.js";
import { call, list } from "./api.js";
import { plansOf } from "./approval.js";
import { h, keep } from "./dom.js";
import { graphOf } from "./graph.js";
import { age, badge, card, commitOf, inWords, provisionerLink, quiet, runLink, table, who, withCommas } from "./parts.js";
import { counts } from "./plan.js";
import { runTable } from "./runs.js";

const HEALTHS = ["stuck", "half_applied", "failing", "rolled_back", "drifted", "behind", "held", "waiting", "not_applied", "well"];
/** How far the graph follows dependencies that are not on the page. */
const MOST_HOPS = 4;

/** @param {Provisioner} provisioner */
export const liveRevision = ({ revision, commit }) => (revision ? [`revision ${revision} `, commitOf(commit)] : quiet("nothing"));

/** @param {Provisioner[]} provisioners @param {string} empty */
function provisionerTable(provisioners, empty) {
  const rows = provisioners.map((one) => {
    const { status, since, run, reason } = one.health;
    const why = reason && h("div", { class: "quiet reason" }, reason);
    return { key: one.id, cells: [provisionerLink(one.id), [badge(status), why], since && age(since), run && runLink(run), one.pipeline, liveRevision(one)] };
  });
  return table(["Provisioner", "Health", "For", "Run", "Pipeline", "Live"], rows, empty);
}

/** @param {Page<Run>} page */
function requests({ items, next }) {
  const rows = items.flatMap((run) =>
    run.approvals.map((approval) => {
      const { stage, step, provisioners, message, since } = approval;
      const asks = [h("div", {}, message), ...plansOf(run, approval).flatMap((plan) => counts(plan))];
      return { key: `${run.id}/${stage}/${step}`, cells: [runLink(run.id), run.pipeline, stage, withCommas(provisioners.map(provisionerLink)), asks, since && age(since), who(run.starter)] };
    }));
  const more = next && h("p", { class: "pager" }, h("a", { href: hrefOf("runs", { status: "awaiting_approval" }) }, "All that await approval"));
  return [table(["Run", "Pipeline", "Stage", "Provisioners", "Asks", "For", "Started by"], rows, next ? "None of the newest waits for you." : "Nothing waits for you."), more];
}

/** @param {HealthGroup[]} groups */
function needingAttention(groups) {
  const present = groups.filter(({ items, more }) => items.length || more);
  const links = present.map(({ health, items, more }) =>
    h("a", { href: hrefOf("", { health }), "data-key": health, click: showList }, badge(health, `${items.length}${more ? " or more" : ""} ${inWords(health)}`)));
  return [links.length > 0 && h("p", { class: "badges pad" }, links), provisionerTable(present.flatMap(({ items }) => items), "All are well.")];
}

function showList() {
  document.getElementById("all")?.scrollIntoView();
}

/** With those that they depend on. @param {Provisioner[]} shown */
async function withDependencies(shown) {
  const known = new Map(shown.map((one) => [one.id, one]));
  for (let [last, hops] = [shown, 0]; hops < MOST_HOPS; hops++) {
    const missing = [...new Set(last.flatMap((one) => one.depends_on))].filter((id) => !known.has(id));
    if (!missing.length) break;
    // API Gateway takes an address of 10 KB.
    last = (await list("/provisioners", { ids: missing.slice(0, 60).join(",") }, 200)).items;
    for (const one of last) known.set(one.id, one);
  }
  return known;
}

/** @returns {View} */
export function fleetView() {
  const [waiting, attention, graph, all, recent] = [h("div"), h("div"), h("div"), h("div"), h("div")];
  const filters = filterBar([{ name: "search", label: "Search" }, { name: "health", label: "Health", options: HEALTHS }]);
  const listCard = card("Provisioners", filters.element, all);
  listCard.id = "all";
  const element = h("div", {}, h("h1", {}, "Fleet"), card("Waiting for you", waiting), card("Needs attention", attention), listCard, graph, card("Recent runs", recent));
  const refresh = async () => {
    document.title = "Fleet";
    /** @type {[Page<Run>, {groups: HealthGroup[]}, Page<Provisioner>, Page<RunLine>]} */
    const [mine, { groups }, page, runs] = await Promise.all([list("/approvals", {}, 20), call("/fleet"), list("/provisioners", address().query, 25), list("/runs", {}, 10)]);
    keep(waiting, requests(mine));
    keep(attention, needingAttention(groups));
    keep(all, provisionerTable(page.items, page.next ? "None among those read so far." : "No provisioner fits."), pager(page.next, "First page", "Next page"));
    keep(recent, runTable(runs.items, "No run yet."), h("p", { class: "pager" }, h("a", { href: "#/runs" }, "All runs")));
    const unwell = groups.flatMap(({ items }) => items);
    // What was searched for is drawn first.
    const shown = Object.keys(address().query).length ? [...page.items, ...unwell] : [...unwell, ...page.items];
    const { drawing, leftOut } = graphOf(await withDependencies(shown));
    const caption = `Of the provisioners above. An arrow leads to the one that depends on the other.${leftOut ? ` ${leftOut} more do not fit.` : ""}`;
    keep(graph, drawing && card("Dependencies", h("p", { class: "quiet pad" }, caption), h("div", { class: "graph" }, drawing)));
    return 15_000;
  };
  return { element, refresh, readAddress: filters.readAddress };
}
