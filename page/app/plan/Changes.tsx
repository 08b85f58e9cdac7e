// The rows of one plan, with filters by action and by what became of each change.
import { Fragment } from "preact";
import { useMemo } from "preact/hooks";
import type { Effect, PlanView } from "../api/schema";
import { Batches } from "../parts/layout";
import { Badge } from "../parts/text";
import { inWords, tally } from "../parts/words";
import { Attributes } from "./Attributes";
import { SIGNS } from "./Counts";
import { type PlanRow, rowMatcher, type Section } from "./sections";

export interface Narrowing {
  search: string;
  /** With any, only the rows that have one of them. */
  verbs: string[];
  fates: string[];
}

export function narrowed(plan: PlanView, sections: Section[], { search, verbs, fates }: Narrowing): Section[] {
  const matches = rowMatcher(plan, search);
  const isAmong = (chosen: string[], value?: string | null) => !chosen.length || chosen.includes(value ?? "");
  const fits = (row: PlanRow) => isAmong(verbs, row.verb) && isAmong(fates, row.fate) && matches(row);
  return sections.map((section) => ({ ...section, rows: section.rows.filter(fits) }));
}

export const rowCount = (sections: Section[]) => sections.reduce((sum, { rows }) => sum + rows.length, 0);

function Row({ row }: { row: PlanRow }) {
  const { verb, address, module = "", remarks, attributes, fate, omitted } = row;
  if (!address) return <Attributes of={attributes} />;
  const head = (
    <>
      {verb && <Badge of={verb}>{`${SIGNS[verb as Effect] ?? ""} ${verb}`}</Badge>}
      <span class="address">{address.slice(module.length)}</span>
      <span class={verb && "quiet"}>{remarks}</span>
      {fate && <Badge of={fate} />}
      {Boolean(omitted) && <Badge of="deny">{omitted} more attributes change; plan again to see them</Badge>}
    </>
  );
  if (!attributes.length) {
    return (
      <div class="resource">
        <div class="head">{head}</div>
      </div>
    );
  }
  return (
    <details class="resource" open={verb !== "read"}>
      <summary class="head">{head}</summary>
      <Attributes of={attributes} />
    </details>
  );
}

function Rows({ section: { title, isDangerous, rows } }: { section: Section }) {
  const hasModules = rows.some((row) => row.module);
  const draw = (row: PlanRow, index: number) => (
    <Fragment key={`${index} ${row.address}`}>
      {hasModules && row.module !== rows[index - 1]?.module && <h4>{row.module?.slice(0, -1) || "root module"}</h4>}
      <Row row={row} />
    </Fragment>
  );
  return (
    <>
      <h3 class={isDangerous ? "danger" : undefined}>{title}</h3>
      <Batches items={rows}>{(shown) => shown.map(draw)}</Batches>
    </>
  );
}

interface ChipsProps {
  label: string;
  counts: [string, number][];
  chosen: string[];
  choose(chosen: string[]): void;
}

function Chips({ label, counts, chosen, choose }: ChipsProps) {
  const toggle = (name: string) =>
    choose(chosen.includes(name) ? chosen.filter((one) => one !== name) : [...chosen, name]);
  return (
    <div class="badges" role="group" aria-label={label}>
      <span class="quiet">{label}</span>
      {counts.map(([name, count]) => (
        <button
          key={name}
          class={`chip toned ${name}`}
          aria-pressed={chosen.includes(name)}
          onClick={() => toggle(name)}
        >
          {count.toLocaleString()} {inWords(name)}
        </button>
      ))}
    </div>
  );
}

interface ChangesProps {
  all: Section[];
  shown: Section[];
  narrowing: Narrowing;
  narrow(changes: Partial<Narrowing>): void;
}

export function Changes({ all, shown, narrowing, narrow }: ChangesProps) {
  const [verbs, fates] = useMemo(() => {
    const resources = all.flatMap(({ rows }) => rows).filter((row) => row.module !== undefined && !row.isContinued);
    return [tally(resources.map((row) => row.verb!)), tally(resources.flatMap((row) => row.fate ?? []))];
  }, [all]);
  // The run is read again every few seconds, and its plans stay as they are.
  const rows = useMemo(
    () => shown.filter(({ rows }) => rows.length).map((section) => <Rows key={section.title} section={section} />),
    [shown],
  );
  return (
    <>
      <div class="tools">
        {fates.length > 0 && (
          <Chips
            label="What became of it"
            counts={fates}
            chosen={narrowing.fates}
            choose={(fates) => narrow({ fates })}
          />
        )}
        {verbs.length > 1 && (
          <Chips label="Show only" counts={verbs} chosen={narrowing.verbs} choose={(verbs) => narrow({ verbs })} />
        )}
        <span class="quiet" role="status">
          {rowCount(shown) < rowCount(all) &&
            `${rowCount(shown).toLocaleString()} of ${rowCount(all).toLocaleString()} shown`}
        </span>
      </div>
      {rows}
    </>
  );
}
