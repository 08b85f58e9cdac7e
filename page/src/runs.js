// Runs, as a list with filters.
import { address, filterBar, pager } from "./address.js";
import { list } from "./api.js";
import { h, keep } from "./dom.js";
import { badge, moment, runLink, table, who } from "./parts.js";

const STATUSES = ["queued", "running", "awaiting_approval", "succeeded", "failed", "rejected", "expired", "cancelled", "rolled_back", "rollback_failed"];
const KINDS = ["apply", "preview", "drift_check", "drift_remedy", "rollback", "destroy", "adopt", "state"];

/** @param {RunLine} run */
export const resultBadge = ({ status, drift, result }) => badge(drift ?? status, result);

/** @param {RunLine[]} runs @param {string} empty */
export function runTable(runs, empty) {
  const rows = runs.map((run) => ({ key: run.id, cells: [runLink(run.id), run.pipeline, run.title, resultBadge(run), moment(run.created_at), who(run.starter)] }));
  return table(["Run", "Pipeline", "What", "Result", "Started", "By"], rows, empty);
}

/** @returns {View} */
export function runsView() {
  const filters = filterBar([
    { name: "prefix", label: "Run id" },
    { name: "pipeline", label: "Pipeline" },
    { name: "provisioner", label: "Provisioner" },
    { name: "status", label: "Status", options: STATUSES },
    { name: "kind", label: "Kind", options: KINDS },
    { name: "by", label: "Started by" },
  ]);
  const found = h("div");
  const element = h("div", {}, h("h1", {}, "Runs"), h("section", { class: "card" }, filters.element, found));
  const refresh = async () => {
    document.title = "Runs";
    const { items, next } = await list("/runs", address().query, 25);
    keep(found, runTable(items, next ? "None among the runs read so far." : "No run fits."), pager(next, "Newest", "Older"));
    return 10_000;
  };
  return { element, refresh, readAddress: filters.readAddress };
}
