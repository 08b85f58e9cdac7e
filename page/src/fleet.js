// The fleet, and one provisioner of it.
import { all, call } from "./api.js";
import { badge, card, fill, h, keep, moment, runLink, table, who } from "./dom.js";
import { counts } from "./plan.js";

const MOST_ROWS = 200;

/** @param {string | null} commit */
const commitOf = (commit) => commit && h("span", { class: "mono", title: commit }, commit.slice(0, 8));

/** @param {Provisioner} provisioner @param {HeldLock | undefined} lock */
function provisionerRow({ id, pipeline, revision, commit, drift, held_by }, lock) {
  return [
    h("a", { href: `#/provisioners/${id}` }, id),
    pipeline,
    revision ? [`revision ${revision} `, commitOf(commit)] : h("span", { class: "quiet" }, "nothing"),
    drift ? h(drift.run ? "a" : "span", { href: `#/runs/${drift.run}`, title: drift.at }, badge(drift.status)) : h("span", { class: "quiet" }, "unchecked"),
    lock ? [runLink(lock.holder.run), ...lock.queue.flatMap((entry) => [", then ", runLink(entry.run)])] : h("span", { class: "quiet" }, held_by ? `pull request ${held_by.number} of ${held_by.repository}` : "free"),
  ];
}

/** @returns {View} */
export function fleetView() {
  const [waiting, fleet, recent] = [h("div"), h("div"), h("div")];
  /** @type {[Provisioner[], HeldLock[]]} */
  let [provisioners, locks] = [[], []];
  const draw = () => {
    const found = provisioners.filter(({ id, pipeline, drift }) => `${id} ${pipeline} ${drift?.status}`.toLowerCase().includes(search.value.toLowerCase()));
    const shown = found.slice(0, MOST_ROWS);
    keep(fleet, [shown, found.length, locks], () => [
      table(["Provisioner", "Pipeline", "Live", "Drift", "Lock"], shown.map((one) => provisionerRow(one, locks.find((lock) => lock.provisioner === one.id))), "No provisioner."),
      found.length > MOST_ROWS && h("p", { class: "quiet pad" }, `${found.length - MOST_ROWS} more: search to find them.`),
    ]);
  };
  const search = h("input", { type: "search", placeholder: "Search provisioners  ( / )", "aria-label": "Search provisioners", input: draw });
  const element = h("div", {}, h("h1", {}, "Fleet"), card("Waiting for you", waiting), card("Provisioners", h("div", { class: "tools" }, search), fleet), card("Recent runs", recent));
  const refresh = async () => {
    document.title = "plangate";
    /** @type {[Run[], Run[], Provisioner[], HeldLock[]]} */
    const [mine, runs, ...rest] = await Promise.all([all("/approvals?limit=20"), all("/runs?limit=20", 20), all("/provisioners?limit=200"), all("/locks?limit=200")]);
    [provisioners, locks] = rest;
    const asked = mine.flatMap((run) =>
      run.approvals.map(({ stage, message, plans }) => [
        runLink(run.id),
        run.pipeline,
        message,
        run.plans.filter((plan) => plan.stage === stage && plans.includes(plan.step)).flatMap((plan) => counts(plan)),
        who(run.starter),
      ]));
    keep(waiting, mine, () => [table(["Run", "Pipeline", "Asks", "Changes", "Started by"], asked, "Nothing waits for you.")]);
    const lines = runs.map((run) => [runLink(run.id), run.pipeline, badge(run.status), moment(run.created_at), who(run.starter)]);
    keep(recent, runs, () => [table(["Run", "Pipeline", "Status", "Started", "By"], lines, "No run yet.")]);
    draw();
    return 15_000;
  };
  return { element, refresh };
}

/** @param {string} id @returns {View} */
export function provisionerView(id) {
  const element = h("div");
  const refresh = async () => {
    document.title = id;
    /** @type {[{outputs: Record<string, Output>}, Revision[]]} */
    const [{ outputs }, revisions] = await Promise.all([call(`/provisioners/${id}/outputs`), all(`/provisioners/${id}/revisions?limit=200`, MOST_ROWS)]);
    const values = Object.entries(outputs).map(([name, { sensitive, link, value }]) => [
      name,
      sensitive || link ? h("em", {}, sensitive ? "sensitive" : "too large to show") : h("pre", {}, JSON.stringify(value, null, 2)),
    ]);
    const history = revisions.map(({ number, at, run, commit, live, complete, destroyed, changed }) => [
      [`${number} `, live && badge("clean", "live"), !complete && badge("failed"), destroyed && badge("delete", "destroy"), !changed && badge("queued", "no changes")],
      moment(at),
      runLink(run),
      commitOf(commit),
    ]);
    fill(element, h("h1", {}, id), card("Outputs", table(["Name", "Value"], values, "No output.")), card("Revisions", table(["Revision", "Applied", "Run", "Commit"], history, "No revision yet.")));
    return null;
  };
  return { element, refresh };
}
