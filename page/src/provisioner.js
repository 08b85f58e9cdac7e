// One provisioner: its health, lock, drift, runs, resources, outputs and revisions.
import { actionButton, checkDrift, hold, release, remedyDrift, rollBack, startPipeline } from "./actions.js";
import { hrefOf } from "./address.js";
import { call, list, queryOf } from "./api.js";
import { fill, h, keep } from "./dom.js";
import { liveRevision } from "./fleet.js";
import { hintForPage } from "./hints.js";
import { age, badge, batches, card, commitOf, differenceItem, factList, hasWords, moment, provisionerLink, quiet, runLink, searchBox, table, who, withCommas } from "./parts.js";
import { runTable } from "./runs.js";

const MOST_REVISIONS = 200;

/** @param {ProvisionerDetail} detail @param {() => Revision[]} revisions */
function actionsFor(detail, revisions) {
  const { id, pipeline, revision, may_start, may_hold, health } = detail;
  const isHeld = detail.hold || detail.held_by || detail.held_against_pushes || health.status === "rolled_back" || detail.behind?.reason.includes("plangate release");
  return [
    may_start && pipeline && actionButton("Start a run", () => startPipeline(pipeline, id, false)),
    may_start && pipeline && actionButton("Preview", () => startPipeline(pipeline, id, true)),
    may_start && revision !== null && actionButton("Check for drift", () => checkDrift(id)),
    may_start && (revision !== null || health.status === "half_applied") && actionButton("Roll back", () => rollBack(id, revisions())),
    may_hold && !detail.hold && actionButton("Hold", () => hold(id)),
    may_hold && isHeld && actionButton("Release", () => release(id)),
  ];
}

/** @param {ProvisionerDetail} detail */
function driftFacts({ id, drift, watch, may_start }) {
  const schedule = watch?.schedule ? `checked on the schedule ${watch.schedule}` : "no schedule";
  if (!drift) return quiet(`never checked; ${schedule}`);
  // An earlier release's check has only the addresses.
  const differences = drift.differences.length ? drift.differences : (drift.drifted?.addresses ?? []).map((address) => ({ address, paths: [], class: "drifted" }));
  const remedies = [actionButton("Revert the drift", () => remedyDrift(id, "revert")), actionButton("Accept the drift", () => remedyDrift(id, "accept"))];
  return [
    h("div", {}, badge(drift.status), " ", moment(drift.at), drift.run && [", run ", runLink(drift.run)], quiet(`; ${schedule}`)),
    differences.length > 0 && h("ul", {}, differences.map(differenceItem), drift.more_differences > 0 && h("li", {}, `and ${drift.more_differences} more`)),
    drift.failed_checks && h("pre", {}, drift.failed_checks.join("\n")),
    drift.error && h("pre", {}, drift.error.message),
    drift.drifted && may_start && h("div", { class: "actions" }, remedies),
  ];
}

/** @param {ProvisionerDetail} detail */
function overview(detail) {
  const { pipeline, team, depends_on, lock, held_by } = detail;
  /** @param {LockEntry} entry @param {string} verb */
  const entry = ({ run, stage, since }, verb) => h("div", { "data-key": `${run}/${stage}` }, runLink(run), `, stage ${stage}, ${verb} `, age(since));
  return factList([
    ["Pipeline", pipeline && [h("a", { href: hrefOf("runs", { pipeline }) }, pipeline), detail.left_behind && quiet(", which no longer declares it")]],
    ["Team", team],
    ["Renamed to", detail.renamed_to && provisionerLink(detail.renamed_to)],
    ["Live", liveRevision(detail)],
    ["Depends on", depends_on.length > 0 && withCommas(depends_on.map(provisionerLink))],
    ["Lock", lock ? entry(lock.holder, "under way for") : quiet("free")],
    ["Queue", lock && lock.queue.length > 0 && lock.queue.map((one) => entry(one, "waiting for"))],
    ["Hold", detail.hold && [who(detail.hold.by), ", ", moment(detail.hold.at), `: ${detail.hold.comment}`]],
    ["Freeze", detail.frozen?.reason],
    ["Behind", detail.behind?.reason],
    ["Expires", detail.expires_at && moment(detail.expires_at)],
    ["Pull request", held_by && `${held_by.number} of ${held_by.repository} has been applied, and holds it`],
    ["Pushes", detail.held_against_pushes && "leave it alone until its source changes or it is released"],
    ["Unsaved state", detail.unsaved_state && `Its backend refused the state ${detail.unsaved_state}. No plan is made until that is pushed or dismissed.`],
    ["Drift", driftFacts(detail)],
  ]);
}

/** @param {Record<string, Output>} outputs */
function outputTable(outputs) {
  /** @param {Output} output */
  const shown = ({ sensitive, link, value }) => {
    if (sensitive) return h("em", {}, "sensitive");
    if (link) return h("a", { href: link.url, rel: "noreferrer", target: "_blank" }, "Too large to show here: open it");
    return h("pre", {}, JSON.stringify(value, null, 2));
  };
  return table(["Name", "Value"], Object.entries(outputs).map(([name, output]) => ({ key: name, cells: [name, shown(output)] })), "No output.");
}

/** @param {Page<Revision>} page */
function revisionTable({ items, next }) {
  const rows = items.map(({ number, at, run, commit, live, complete, destroyed, changed }) => {
    const marks = [live && badge("clean", "live"), !complete && badge("failed"), destroyed && badge("delete", "destroy"), !changed && badge("queued", "no changes")];
    return { key: `${number}`, cells: [[`${number} `, ...marks], moment(at), runLink(run), commitOf(commit)] };
  });
  return [table(["Revision", "Applied", "Run", "Commit"], rows, "No revision yet."), next && h("p", { class: "quiet pad" }, `These are the newest ${MOST_REVISIONS}.`)];
}

/** @param {string} id */
function resourceCard(id) {
  const [rows, count] = [h("div"), h("span", { class: "quiet" })];
  /** @type {string[] | null} */
  let addresses = null;
  const draw = () => {
    const found = (addresses ?? []).filter((address) => hasWords(address, search.value));
    fill(count, `${found.length.toLocaleString()} of ${addresses?.length.toLocaleString() ?? 0}`);
    fill(rows, batches(found, (address) => [h("div", { class: "resource head address" }, address)]));
  };
  const search = searchBox("Search the resources", draw);
  const load = async () => {
    const read = [];
    try {
      for (let cursor = "0"; cursor; ) {
        const page = await call(`/provisioners/${id}/resources?${queryOf({ cursor })}`);
        read.push(...page.items);
        cursor = page.next;
      }
    } catch (failure) {
      const { code, message, hint = "" } = /** @type {Failure} */ (failure);
      if (code !== "not_found") throw failure;
      addresses = null;
      fill(rows, h("p", { class: "quiet pad" }, `${message}. ${hintForPage(hint)}.`));
      return;
    }
    if (addresses?.join() === read.join()) return;
    addresses = read;
    draw();
  };
  return { element: card("Resources", h("div", { class: "tools" }, search, count), rows), load };
}

/** @param {string} id @returns {View} */
export function provisionerView(id) {
  const [header, facts, runs, outputs, history, resources] = [h("div"), h("div"), h("div"), h("div"), h("div"), resourceCard(id)];
  const element = h("div", {}, header, card("Overview", facts), card("Runs", runs), card("Outputs", outputs), resources.element, card("Revisions", history));
  /** @type {Revision[]} */
  let revisions = [];
  let [readFor, linksExpire] = ["", Infinity];
  const refresh = async () => {
    document.title = id;
    /** @type {[ProvisionerDetail, Page<RunLine>]} */
    const [detail, recent] = await Promise.all([call(`/provisioners/${id}`), list("/runs", { provisioner: id }, 10)]);
    const { status, since, run, reason } = detail.health;
    keep(
      header,
      h("div", { class: "title" }, h("h1", {}, id, badge(status)), h("div", { class: "actions" }, actionsFor(detail, () => revisions))),
      h("p", { class: "quiet" }, since && ["Since ", moment(since)], run && [since ? ", by run " : "By run ", runLink(run)], reason && `: ${reason}`),
    );
    keep(facts, overview(detail));
    keep(runs, runTable(recent.items, "No run yet."), h("p", { class: "pager" }, h("a", { href: hrefOf("runs", { provisioner: id }) }, "All its runs")));
    // The rest changes only with a run.
    const state = JSON.stringify([detail.revision, detail.health, detail.lock?.holder, recent.items.map((one) => [one.id, one.status])]);
    if (state === readFor && Date.now() < linksExpire) return 5000;
    /** @type {[{outputs: Record<string, Output>}, Page<Revision>]} */
    const [published, page] = await Promise.all([call(`/provisioners/${id}/outputs`), list(`/provisioners/${id}/revisions`, {}, MOST_REVISIONS)]);
    revisions = page.items;
    keep(outputs, outputTable(published.outputs));
    keep(history, revisionTable(page));
    await resources.load();
    [readFor, linksExpire] = [state, Object.values(published.outputs).some(({ link }) => link) ? Date.now() + 120_000 : Infinity];
    return 5000;
  };
  return { element, refresh };
}
