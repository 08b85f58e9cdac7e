// One plan: what it destroys first, then the rest, each by module. Rows are drawn a few hundred at a time.
import { badge, fill, h, runLink } from "./dom.js";

/** @type {Record<string, string>} In the order shown. */
const SIGNS = { delete: "−", replace: "±", forget: "∅", update: "~", create: "+", import: "←", move: "→" };
/** @type {Record<string, string>} The engine's reasons that do not read well as they are. */
const REASONS = {
  delete_because_no_resource_config: "gone from the configuration",
  delete_because_no_module: "its module is gone",
  delete_because_count_index: "past the new count",
  delete_because_each_key: "its key is gone from for_each",
};
const BATCH = 200;

/** @param {Resource} resource */
const destroys = ({ action }) => action === "delete" || action === "replace";
/** @param {Resource} resource */
const moduleOf = ({ address }) => /^(?:module\.[^.[]+(?:\[(?:\d+|"(?:[^"\\]|\\.)*")\])?\.)*/.exec(address)?.[0] ?? "";

/** @param {Record<string, number>} changes */
export const counts = (changes) =>
  Object.keys(SIGNS).filter((action) => changes[action]).map((action) => badge(action, `${changes[action].toLocaleString()} to ${action}`));

/** @param {string} name @param {Difference} difference */
function attributeRow(name, { before, after, forces_replacement }) {
  const now = h(after === "(known after apply)" ? "em" : "ins", {}, after ?? "null");
  const value = h("dd", {}, before !== null && [h("del", {}, before), " → "], now, forces_replacement && badge("replace", "forces replacement"));
  return [h("dt", {}, name), value];
}

/** @param {Resource} resource */
function resourceRow(resource) {
  const { action, attributes, forced_by, moved_from, reason, omitted_attributes } = resource;
  const why = forced_by.length ? `forced by ${forced_by.join(", ")}` : REASONS[reason ?? ""] ?? reason?.split("_because_").pop()?.replaceAll("_", " ");
  const remarks = [why, moved_from && `moved from ${moved_from}`, resource.imported && action !== "import" && "imported", resource.deposed && `deposed object ${resource.deposed}`];
  const head = [
    badge(action, `${SIGNS[action]} ${action}`),
    h("span", { class: "address" }, resource.address.slice(moduleOf(resource).length)),
    h("span", { class: "quiet" }, remarks.filter(Boolean).join("; ")),
  ];
  if (!attributes.length) return h("div", { class: "resource" }, h("div", { class: "head" }, head));
  const body = h("dl");
  const draw = () =>
    fill(body, attributes.flatMap((one) => attributeRow(one.path, one)), omitted_attributes > 0 && h("dt", {}, `and ${omitted_attributes} more`));
  const open = action === "replace" || action === "update";
  if (open) draw();
  return h("details", { class: "resource", open, toggle: draw }, h("summary", { class: "head" }, head), body);
}

/** @param {Resource[]} resources In the order shown. */
function rows(resources) {
  const list = h("div");
  let shown = 0;
  const draw = () => {
    const batch = resources.slice(shown, shown + BATCH).flatMap((resource) => {
      const before = resources[shown++ - 1];
      const section = !before || destroys(before) !== destroys(resource);
      return [
        section && h("h3", { class: destroys(resource) ? "danger" : "" }, destroys(resource) ? "Destroys" : "Changes"),
        (section || moduleOf(before) !== moduleOf(resource)) && h("h4", {}, moduleOf(resource).slice(0, -1) || "root module"),
        resourceRow(resource),
      ];
    });
    list.append(h("div", {}, batch));
    more.hidden = shown >= resources.length;
    more.textContent = `Show more (${(resources.length - shown).toLocaleString()} left)`;
  };
  const more = h("button", { class: "more", click: draw });
  draw();
  return [list, more];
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
      const text = () => (entry.text ||= [address, ...attributes.flatMap((one) => [one.path, one.before, one.after])].join(" ").toLowerCase());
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

/** What a reviewer should know besides the changes. @param {Plan} plan */
function cautions({ findings, hazards, previewed, undoes }) {
  const preview = previewed && (previewed.same ? "The same as was previewed" : previewed.same === false ? "Differs from what was previewed" : "Was not previewed");
  return [
    ...undoes.map(({ revision, run, commit }) => h("li", {}, badge("rolled_back", "undoes"), ` revision ${revision}${commit ? `, commit ${commit.slice(0, 8)}` : ""}, of run `, runLink(run))),
    ...findings.map(({ level, source, message }) => h("li", {}, badge(level), ` ${message} `, h("span", { class: "quiet mono" }, source))),
    ...hazards.map((hazard) => h("li", {}, badge("warn", "unsafe"), ` ${hazard}`)),
    previewed && h("li", {}, badge(previewed.same ? "clean" : "warn", "preview"), ` ${preview} in pull request ${previewed.pull_request}`),
  ].filter(Boolean);
}

/** @param {Plan} plan @param {Summary} summary */
export function planCard(plan, { resources, outputs, drift }) {
  const [notes, changes] = [cautions(plan), counts(plan.changes)];
  const facts = [`${plan.stage}/${plan.step}`, plan.engine, plan.commit && `commit ${plan.commit.slice(0, 8)}`, plan.digest.slice(0, 19)];
  return h(
    "section",
    { class: "card plan" },
    h("h2", {}, plan.provisioner, changes, !changes.length && badge("clean", plan.has_changes ? "no resource changes" : "no changes")),
    h("p", { class: "quiet mono facts", title: plan.digest }, facts.filter(Boolean).join(" · ")),
    notes.length > 0 && h("ul", { class: "notes" }, notes),
    resources.length > 0 && browser(plan, resources),
    outputs.length > 0 && [h("h3", {}, "Outputs"), h("dl", {}, outputs.flatMap((output) => attributeRow(output.name, output)))],
    drift.length > 0 && [h("h3", {}, "Changed outside"), ...drift.slice(0, BATCH).map(resourceRow)],
    drift.length > BATCH && h("p", { class: "quiet pad" }, `and ${drift.length - BATCH} more`),
  );
}
