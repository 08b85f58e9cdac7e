// A plan's summary as sections of rows, with all that a search should find in each.
import type {
  Attribute,
  Effect,
  Fate,
  Operation,
  PlanView,
  ResourceSummary,
  Summary,
  ToolFinding,
} from "../api/schema";
import { inWords, matcher } from "../parts/words";

/** The engine's reasons that do not read well as they are. */
const REASONS: Record<string, string> = {
  delete_because_no_resource_config: "gone from the configuration",
  replace_by_triggers: "triggered by its replace_triggered_by",
  replace_by_request: "as the run asked",
  delete_because_no_module: "its module is gone",
  delete_because_count_index: "past the new count",
  delete_because_each_key: "its key is gone from for_each",
};
const MODULE = /^(?:module\.[^.[]+(?:\[(?:\d+|"(?:[^"\\]|\\.)*")\])?\.)*/;

export interface PlanRow {
  verb?: Effect | "invoke" | "read";
  /** Empty for an output, whose attributes name it. */
  address: string;
  /** Set for a resource that changes. It is empty in the root module, and otherwise ends with a dot. */
  module?: string;
  remarks: string;
  attributes: Attribute[];
  fate?: Fate | null;
  omitted?: number;
  /** It goes on with the row before it. */
  isContinued?: boolean;
}

export interface Section {
  title: string;
  isDangerous?: boolean;
  rows: PlanRow[];
}

function causeOf({ forced_by, triggered_by, reason }: ResourceSummary): string | undefined {
  if (forced_by.length) return `forced by ${forced_by.join(", ")}`;
  if (triggered_by) return `triggered by ${triggered_by.join(", ")}`;
  return reason ? (REASONS[reason] ?? inWords(reason.split("_because_").at(-1)!)) : undefined;
}

function ofResource(resource: ResourceSummary): PlanRow {
  const { action, address, attributes, fate } = resource;
  const remarks = [
    resource.may_be_replaced && "may be replaced",
    resource.undoes_drift && "only undoes drift",
    causeOf(resource),
    resource.moved_from && `moved from ${resource.moved_from}`,
    resource.imported && action !== "import" && "imported",
    resource.deposed && `deposed object ${resource.deposed}`,
    resource.identity,
    resource.continued && "continued",
  ];
  return {
    verb: action,
    address,
    attributes,
    fate,
    remarks: remarks.filter(Boolean).join("; "),
    omitted: resource.omitted_attributes,
    isContinued: resource.continued,
  };
}

function byModule(resources: ResourceSummary[]): PlanRow[] {
  const rows = resources.map((resource) => ({ ...ofResource(resource), module: MODULE.exec(resource.address)![0] }));
  return rows.sort((one, other) => Number(one.module > other.module) - Number(one.module < other.module));
}

function ofFinding({ tool, rule, severity, message, file, line }: ToolFinding): PlanRow {
  const place = file && line ? `${file}:${line}` : file;
  return { address: place ?? tool, remarks: `${message} (${tool} ${rule}, ${severity})`, attributes: [] };
}

/** What it destroys comes first. */
export function sectionsOf(plan: PlanView, summary: Summary): Section[] {
  const { resources, outputs, actions = [], reads = [], findings = [], drift = [] } = summary;
  const destroys = ({ action }: ResourceSummary) => action === "delete" || action === "replace" || action === "unknown";
  const ofOperation = (verb: "invoke" | "read") => (one: Operation) => ({ ...one, verb, remarks: one.cause });
  const ofOutputs = outputs.map(({ name, before, after, attributes }) => ({
    address: "",
    remarks: "",
    attributes: attributes ?? [{ path: name, before, after, forces_replacement: false }],
  }));
  return [
    { title: "Actions", isDangerous: true, rows: actions.map(ofOperation("invoke")) },
    { title: "Destroys", isDangerous: true, rows: byModule(resources.filter(destroys)) },
    { title: "Changes", rows: byModule(resources.filter((resource) => !destroys(resource))) },
    { title: "Read during the apply", rows: reads.map(ofOperation("read")) },
    { title: "Outputs", rows: ofOutputs },
    { title: "All that the scanners found", rows: plan.downstream_of ? [] : findings.map(ofFinding) },
    { title: "Changed outside", rows: drift.map(ofResource) },
  ];
}

function textOf({ verb, address, remarks, fate, attributes }: PlanRow): string {
  const ofAttribute = ({ path, before, after, note, forces_replacement, lines = [] }: Attribute) =>
    [path, before, after, note, forces_replacement ? "forces replacement" : "", ...lines.map((line) => line.text)].join(
      " ",
    );
  return [verb, address, remarks, inWords(fate ?? ""), ...attributes.map(ofAttribute)].join(" ");
}

/** Tells whether a row has each word of `search`. The provisioner's name counts as a part of every row. */
export function rowMatcher(plan: PlanView, search: string): (row: PlanRow) => boolean {
  const matches = matcher(search);
  return (row) => !search || matches(`${plan.provisioner} ${textOf(row)}`);
}
