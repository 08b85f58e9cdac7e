// One plan: what it destroys first, then the rest, each by module. Rows are drawn a few hundred at a time.
import { attributeRow, attributeRows, wordsOf } from "./diff.js";
import { badge, fill, h, runLink } from "./dom.js";

/** @type {Record<string, string>} In the order shown. */
const SIGNS = { delete: "−", replace: "±", forget: "∅", update: "~", create: "+", import: "←", move: "→" };
/** @type {Record<string, string>} The engine's reasons that do not read well as they are. */
const REASONS = {
  delete_because_no_resource_config: "gone from the configuration",
  replace_by_triggers: "triggered by its replace_triggered_by",
  replace_by_request: "as the run asked",
  delete_because_no_module: "its module is gone",
  delete_because_count_index: "past the new count",
  delete_because_each_key: "its key is gone from for_each",
};
const BATCH = 200;

/** @param {Resource} resource */
const destroys = ({ action }) => action === "delete" || action === "replace";
/** @param {Resource} resource */
const moduleOf = ({ address }) => /^(?:module\.[^.[]+(?:\[(?:\d+|"(?:[^"\\]|\\.)*")\])?\.)*/.exec(address)?.[0] ?? "";

/** @param {Plan} plan */
export function counts({ changes, actions }) {
  /** @type {Record<string, number>} */
  const all = { ...changes, invoke: actions };
  return [...Object.keys(SIGNS), "invoke"].filter((verb) => all[verb]).map((verb) => badge(verb, `${all[verb].toLocaleString()} to ${verb}`));
}

/** @param {Resource} resource */
function cause({ forced_by, triggered_by, reason }) {
  if (forced_by.length) return `forced by ${forced_by.join(", ")}`;
  if (triggered_by) return `triggered by ${triggered_by.join(", ")}`;
  return REASONS[reason ?? ""] ?? reason?.split("_because_").pop()?.replaceAll("_", " ");
}

/** Its attributes are drawn when it is first open. @param {HTMLElement[]} head @param {Attribute[]} attributes @param {boolean} open */
function foldingRow(head, attributes, open) {
  if (!attributes.length) return h("div", { class: "resource" }, h("div", { class: "head" }, head));
  const body = h("dl");
  const draw = () => body.childElementCount || fill(body, attributeRows(attributes));
  if (open) draw();
  return h("details", { class: "resource", open, toggle: draw }, h("summary", { class: "head" }, head), body);
}

/** @param {Resource} resource */
function resourceRow(resource) {
  const { action, attributes, moved_from, omitted_attributes } = resource;
  const remarks = [
    cause(resource),
    moved_from && `moved from ${moved_from}`,
    resource.imported && action !== "import" && "imported",
    resource.deposed && `deposed object ${resource.deposed}`,
    resource.identity,
    resource.continued && "continued",
  ];
  const head = [
    badge(action, `${SIGNS[action]} ${action}`),
    h("span", { class: "address" }, resource.address.slice(moduleOf(resource).length)),
    h("span", { class: "quiet" }, remarks.filter(Boolean).join("; ")),
  ];
  if (omitted_attributes > 0) head.push(badge("deny", `${omitted_attributes} more attributes change; plan again to see them`));
  return foldingRow(head, attributes, true);
}

/** An action or a read. @param {string} verb @param {Operation} operation */
function operationRow(verb, { address, cause: why, attributes }) {
  const head = [badge(verb), h("span", { class: "address" }, address), h("span", { class: "quiet" }, why)];
  return foldingRow(head, attributes, verb === "invoke");
}

/** Draws the first batch of `items`, and a button for the next. @template Item @param {Item[]} items @param {(item: Item, index: number) => (HTMLElement | false)[]} row */
function batches(items, row) {
  const list = h("div");
  let shown = 0;
  const draw = () => {
    list.append(h("div", {}, items.slice(shown, shown + BATCH).flatMap((item) => row(item, shown++))));
    more.hidden = shown >= items.length;
    more.textContent = `Show more (${(items.length - shown).toLocaleString()} left)`;
  };
  const more = h("button", { class: "more", click: draw });
  draw();
  return [list, more];
}

/** @param {Resource[]} resources In the order shown. */
function rows(resources) {
  return batches(resources, (resource, index) => {
    const before = resources[index - 1];
    const section = !before || destroys(before) !== destroys(resource);
    return [
      section && h("h3", { class: destroys(resource) ? "danger" : "" }, destroys(resource) ? "Destroys" : "Changes"),
      (section || moduleOf(before) !== moduleOf(resource)) && h("h4", {}, moduleOf(resource).slice(0, -1) || "root module"),
      resourceRow(resource),
    ];
  });
}

/** @param {Plan} plan @param {Resource[]} given */
function browser(plan, given) {
  const entries = given.map((resource) => ({ resource, module: moduleOf(resource), late: Number(!destroys(resource)), text: "" }));
  entries.sort((one, other) => one.late - other.late || Number(one.module > other.module) - Number(one.module < other.module));
  const [list, status, chosen] = [h("div"), h("span", { class: "quiet", role: "status" }), new Set()];
  const draw = () => {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const found = entries.filter((entry) => {
      const { address, action, attributes } = entry.resource;
      const text = () => (entry.text ||= [address, ...wordsOf(attributes)].join(" ").toLowerCase());
      return (!chosen.size || chosen.has(action)) && words.every((word) => text().includes(word));
    });
    status.textContent = `${found.length.toLocaleString()} of ${entries.length.toLocaleString()}`;
    fill(list, rows(found.map((entry) => entry.resource)));
  };
  const search = h("input", { type: "search", placeholder: "Search addresses and values  ( / )", "aria-label": `Search the plan for ${plan.provisioner}`, input: draw });
  const filters = Object.keys(SIGNS).filter((action) => given.some((resource) => resource.action === action)).map((action) => {
    const click = () => {
      if (!chosen.delete(action)) chosen.add(action);
      button.setAttribute("aria-pressed", String(chosen.has(action)));
      draw();
    };
    const button = h("button", { class: "chip", "aria-pressed": "false", click }, action);
    return button;
  });
  draw();
  return [h("div", { class: "tools" }, search, filters, status), list];
}

/** What a reviewer should know besides the changes. @param {Plan} plan @param {Summary} summary */
function cautions({ findings, hazards, previewed, undoes, cost, downstream_of, counts_only }, { targets, replace, failed_checks }) {
  const change = cost?.change ? ` (${cost.change.startsWith("-") ? "" : "+"}${cost.change})` : "";
  const whose = counts_only ? "; it is another team's, so only counts are shown" : "";
  const preview = previewed && (previewed.same ? "The same as was previewed" : previewed.same === false ? "Differs from what was previewed" : "Was not previewed");
  return [
    downstream_of && h("li", {}, badge("queued", "downstream"), ` of ${downstream_of}: its live revision, with the outputs that are planned${whose}`),
    cost && h("li", {}, badge("queued", "cost"), ` ${cost.monthly} ${cost.currency} a month${change}`),
    ...undoes.map(({ revision, run, commit }) => h("li", {}, badge("rolled_back", "undoes"), ` revision ${revision}${commit ? `, commit ${commit.slice(0, 8)}` : ""}, of run `, runLink(run))),
    ...findings.map(({ level, source, message }) => h("li", {}, badge(level), ` ${message} `, h("span", { class: "quiet mono" }, source))),
    targets.length > 0 && h("li", {}, badge("warn", "targets"), ` limited to ${targets.join(", ")}`),
    replace.length > 0 && h("li", {}, badge("warn", "replace"), ` told to replace ${replace.join(", ")}`),
    ...failed_checks.map(({ address, message }) => h("li", {}, badge("failed"), ` ${message} `, h("span", { class: "quiet mono" }, address))),
    ...hazards.map((hazard) => h("li", {}, badge("warn", "unsafe"), ` ${hazard}`)),
    previewed && h("li", {}, badge(previewed.same ? "clean" : "warn", "preview"), ` ${preview} in pull request ${previewed.pull_request}`),
  ].filter(Boolean);
}

/** @param {ToolFinding} finding */
function findingRow({ tool, rule, severity, message, file, line }) {
  const place = file && h("span", { class: "address" }, line ? `${file}:${line}` : file);
  return h("div", { class: "resource" }, h("div", { class: "head" }, place, h("span", {}, message), h("span", { class: "quiet mono" }, `${tool} ${rule}, ${severity}`)));
}

/** @param {Plan} plan @param {Summary} summary */
export function planCard(plan, summary) {
  const { resources, outputs, drift, actions, reads } = summary;
  const found = plan.downstream_of ? [] : (summary.findings ?? []);
  const [notes, changes] = [cautions(plan, summary), counts(plan)];
  const facts = [`${plan.stage}/${plan.step}`, plan.engine, plan.commit && `commit ${plan.commit.slice(0, 8)}`, plan.digest.slice(0, 19)];
  return h(
    "section",
    { class: "card plan" },
    h("h2", {}, plan.provisioner, changes, !changes.length && badge("clean", plan.has_changes ? "no resource changes" : "no changes")),
    h("p", { class: "quiet mono facts", title: plan.digest }, facts.filter(Boolean).join(" · ")),
    notes.length > 0 && h("ul", { class: "notes" }, notes),
    actions.length > 0 && [h("h3", { class: "danger" }, "Actions"), ...batches(actions, (action) => [operationRow("invoke", action)])],
    resources.length > 0 && browser(plan, resources),
    reads.length > 0 && [h("h3", {}, "Read during the apply"), ...batches(reads, (read) => [operationRow("read", read)])],
    outputs.length > 0 && [h("h3", {}, "Outputs"), h("dl", {}, outputs.flatMap((one) => (one.attributes ? attributeRows(one.attributes) : attributeRow(one.name, one))))],
    found.length > 0 && [h("h3", {}, "All that the scanners found"), ...batches(found, (finding) => [findingRow(finding)])],
    drift.length > 0 && [h("h3", {}, "Changed outside"), ...batches(drift, (resource) => [resourceRow(resource)])],
  );
}
