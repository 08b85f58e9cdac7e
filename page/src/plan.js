// One plan: what it destroys first, then the rest, each by module. Rows are drawn a few hundred at a time.
import { attributeRows, wordsOf } from "./diff.js";
import { fill, h, keep } from "./dom.js";
import { badge, batches, differenceItem, hasWords, inWords, provisionerLink, runLink, searchBox } from "./parts.js";

/** @type {Record<string, string>} In the order shown. */
const SIGNS = { unknown: "?", delete: "−", replace: "±", forget: "∅", update: "~", create: "+", import: "←", move: "→" };
/** @type {Record<string, string>} What follows a count, where that is no verb. */
const COUNTED = { unknown: "with an unknown action", may_replace: "may be replaced", put_off: "put off" };
/** @type {Record<string, string>} The engine's reasons that do not read well as they are. */
const REASONS = {
  delete_because_no_resource_config: "gone from the configuration",
  replace_by_triggers: "triggered by its replace_triggered_by",
  replace_by_request: "as the run asked",
  delete_because_no_module: "its module is gone",
  delete_because_count_index: "past the new count",
  delete_because_each_key: "its key is gone from for_each",
};
/** @type {Record<string, string>} The badge for each outcome of a plan, and each fate of a change. */
const TONES = { applied: "succeeded", being_applied: "running", not_yet_applied: "queued", not_applied: "queued", not_begun: "queued", unknown: "warn" };

/** @param {Resource} resource */
const destroys = ({ action }) => action === "delete" || action === "replace";
/** @param {Resource} resource */
const moduleOf = ({ address }) => /^(?:module\.[^.[]+(?:\[(?:\d+|"(?:[^"\\]|\\.)*")\])?\.)*/.exec(address)?.[0] ?? "";

/** @param {Plan} plan */
export function counts({ changes, actions }) {
  /** @type {Record<string, number>} */
  const all = { ...changes, replace: changes.replace - (changes.may_replace ?? 0), invoke: actions };
  const verbs = [...Object.keys(SIGNS), "may_replace", "put_off", "invoke"].filter((verb) => all[verb]);
  return verbs.map((verb) => badge(verb, `${all[verb].toLocaleString()} ${COUNTED[verb] ?? `to ${verb}`}`));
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

/** @param {string} name An outcome or a fate. */
const outcomeBadge = (name) => badge(TONES[name] ?? "failed", inWords(name));

/** @param {Resource} resource */
function remarksOn(resource) {
  const remarks = [
    resource.may_be_replaced && "may be replaced",
    resource.undoes_drift && "only undoes drift",
    cause(resource),
    resource.moved_from && `moved from ${resource.moved_from}`,
    resource.imported && resource.action !== "import" && "imported",
    resource.deposed && `deposed object ${resource.deposed}`,
    resource.identity,
    resource.continued && "continued",
  ];
  return remarks.filter(Boolean).join("; ");
}

/** @param {Resource} resource */
function resourceRow(resource) {
  const { action, attributes, omitted_attributes, fate } = resource;
  const head = [
    badge(action, `${SIGNS[action]} ${action}`),
    h("span", { class: "address" }, resource.address.slice(moduleOf(resource).length)),
    h("span", { class: "quiet" }, remarksOn(resource)),
  ];
  if (fate) head.push(outcomeBadge(fate));
  if (omitted_attributes > 0) head.push(badge("deny", `${omitted_attributes} more attributes change; plan again to see them`));
  return foldingRow(head, attributes, true);
}

/** An action or a read. @param {string} verb @param {Operation} operation */
function operationRow(verb, { address, cause: why, attributes }) {
  const head = [badge(verb), h("span", { class: "address" }, address), h("span", { class: "quiet" }, why)];
  return foldingRow(head, attributes, verb === "invoke");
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

/**
 * A list of a plan that a search can narrow. It gives how many items it found, and their rows.
 * @template Item
 * @param {Item[]} items @param {(item: Item) => unknown[]} words All that an item's row shows. @param {(found: Item[]) => HTMLElement[]} draw
 */
function searchable(items, words, draw) {
  /** @type {string[]} */
  const texts = [];
  /** @param {string} search @param {Set<string>} actions With any, only the resources that have one of them. */
  return (search, actions) => {
    const found = items.filter((item, index) => {
      const isChosen = !actions.size || actions.has(/** @type {{action?: string}} */ (item).action ?? "");
      return isChosen && (!search || hasWords((texts[index] ??= words(item).join(" ")), search));
    });
    return { count: found.length, total: items.length, rows: found.length ? draw(found) : [] };
  };
}

/** @param {Plan} plan @param {Summary} summary */
function listsOf(plan, { resources, outputs, drift, actions, reads, findings = [] }) {
  const entries = resources.map((resource) => ({ resource, module: moduleOf(resource), late: Number(!destroys(resource)) }));
  entries.sort((one, other) => one.late - other.late || Number(one.module > other.module) - Number(one.module < other.module));
  /** @param {Resource} one */
  const ofResource = (one) => [one.address, one.action, remarksOn(one), inWords(one.fate ?? ""), ...wordsOf(one.attributes)];
  /** @param {Operation} one */
  const ofOperation = (one) => [one.address, one.cause, ...wordsOf(one.attributes)];
  /** @param {OutputChange} one */
  const attributesIn = (one) => one.attributes ?? [{ ...one, path: one.name }];
  return [
    searchable(actions, (one) => ["invoke", ...ofOperation(one)], (found) => [h("h3", { class: "danger" }, "Actions"), ...batches(found, (one) => [operationRow("invoke", one)])]),
    searchable(entries.map((entry) => entry.resource), ofResource, rows),
    searchable(reads, (one) => ["read", ...ofOperation(one)], (found) => [h("h3", {}, "Read during the apply"), ...batches(found, (one) => [operationRow("read", one)])]),
    searchable(outputs, (one) => wordsOf(attributesIn(one)), (found) => [h("h3", {}, "Outputs"), h("dl", {}, attributeRows(found.flatMap(attributesIn)))]),
    searchable(
      plan.downstream_of ? [] : findings,
      ({ tool, rule, severity, message, file, line }) => [tool, rule, severity, message, line ? `${file}:${line}` : file],
      (found) => [h("h3", {}, "All that the scanners found"), ...batches(found, (one) => [findingRow(one)])],
    ),
    searchable(drift, ofResource, (found) => [h("h3", {}, "Changed outside"), ...batches(found, (one) => [resourceRow(one)])]),
  ];
}

/** @param {Plan} plan @param {Summary} summary */
function browser(plan, summary) {
  const [lists, shown, status] = [listsOf(plan, summary), h("div"), h("span", { class: "quiet", role: "status" })];
  /** @type {Set<string>} */
  const chosen = new Set();
  const draw = () => {
    const results = lists.map((find) => find(search.value.trim(), chosen));
    const [count, total] = [results.reduce((sum, one) => sum + one.count, 0), results.reduce((sum, one) => sum + one.total, 0)];
    status.textContent = `${count.toLocaleString()} of ${total.toLocaleString()}`;
    fill(shown, results.flatMap((one) => one.rows));
    return total;
  };
  const search = searchBox(`Search the plan for ${plan.provisioner}`, draw);
  const filters = Object.keys(SIGNS).filter((action) => summary.resources.some((resource) => resource.action === action)).map((action) => {
    const click = () => {
      if (!chosen.delete(action)) chosen.add(action);
      button.setAttribute("aria-pressed", String(chosen.has(action)));
      draw();
    };
    const button = h("button", { class: "chip", "aria-pressed": "false", click }, action);
    return button;
  });
  return draw() > 0 && [h("div", { class: "tools" }, search, filters, status), shown];
}

/** What a reviewer should know besides the changes. @param {Plan} plan @param {Summary} summary */
function cautions({ findings, hazards, previewed, undoes, cost, downstream_of, counts_only, unknown_inputs }, { targets, excludes = [], put_off = [], versions = [], replace, failed_checks, differences = [] }) {
  const change = cost?.change ? ` (${cost.change.startsWith("-") ? "" : "+"}${cost.change})` : "";
  const whose = counts_only ? "; it is another team's, so only counts are shown" : "";
  const preview = previewed && (previewed.same ? "The same as was previewed" : previewed.same === false ? "Differs from what was previewed" : "Was not previewed");
  return [
    downstream_of && h("li", {}, badge("queued", "downstream"), ` of ${downstream_of}: its live revision, with the outputs that are planned${whose}`),
    unknown_inputs && h("li", {}, badge("warn", "not known yet"), ` ${unknown_inputs.join(", ")}. This plan can never be applied.`),
    ...put_off.map(({ address, reason }) => h("li", {}, badge("put_off", "put off"), ` ${address}: ${reason}`)),
    cost && h("li", {}, badge("queued", "cost"), ` ${cost.monthly} ${cost.currency} a month${change}`),
    ...undoes.map(({ revision, run, commit }) => h("li", {}, badge("rolled_back", "undoes"), ` revision ${revision}${commit ? `, commit ${commit.slice(0, 8)}` : ""}, of run `, runLink(run))),
    ...findings.map(({ level, source, message }) => h("li", {}, badge(level), ` ${message} `, h("span", { class: "quiet mono" }, source))),
    targets.length > 0 && h("li", {}, badge("warn", "targets"), ` limited to ${targets.join(", ")}`),
    excludes.length > 0 && h("li", {}, badge("warn", "exclude"), ` leaves out ${excludes.join(", ")}`),
    ...versions.map(({ name, before, after }) => h("li", {}, badge("update", "version"), ` of ${name}: ${before} → ${after}`)),
    replace.length > 0 && h("li", {}, badge("warn", "replace"), ` told to replace ${replace.join(", ")}`),
    ...failed_checks.map(({ address, message }) => h("li", {}, badge("failed"), ` ${message} `, h("span", { class: "quiet mono" }, address))),
    ...differences.map(differenceItem),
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
  const [heading, notes] = [h("h2"), cautions(plan, summary)];
  const facts = [`stage ${plan.stage} / ${plan.step}`, plan.engine, plan.commit && `commit ${plan.commit.slice(0, 8)}`, plan.digest.slice(0, 19)];
  const element = h(
    "section",
    { class: "card plan" },
    heading,
    h("p", { class: "quiet mono facts", title: plan.digest }, facts.filter(Boolean).join(" · ")),
    notes.length > 0 && h("ul", { class: "notes" }, notes),
    browser(plan, summary),
  );
  /** @param {Plan} now */
  const update = (now) => {
    const changes = counts(now);
    const none = !changes.length && badge("clean", now.has_changes || now.changes.versions ? "no resource changes" : "no changes");
    const outcome = now.has_changes && h("span", { class: "outcome" }, outcomeBadge(now.outcome));
    keep(heading, now.counts_only ? now.provisioner : provisionerLink(now.provisioner), changes, none, outcome);
  };
  return { element, update };
}
