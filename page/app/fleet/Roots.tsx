// Each pipeline's root modules by environment, with what is live and what is behind.
import type { ProvisionerView } from "../api/schema";
import { Table } from "../parts/layout";
import { Badge } from "../parts/text";
import { byName, plural } from "../parts/words";
import { LiveRevision } from "../provisioner/LiveRevision";
import { hrefOf } from "../state/address";

/** A pipeline with more environments has a row of tiles for each root. */
const MOST_COLUMNS = 6;
/** The usual order of promotion. Any other name stands before production. */
const STAGES = [/^(sandbox|dev)/, /^(test|qa|int)/, /^(stag|stg|uat|pre)/, /^(?!prod|prd|live)/, /^/];

function byStage(one: string, other: string): number {
  const stageOf = (name: string) => STAGES.findIndex((pattern) => pattern.test(name.toLowerCase()));
  return stageOf(one) - stageOf(other) || byName(one, other);
}

function Cell({ of: provisioner, label }: { of: ProvisionerView; label: string }) {
  const { id, health, behind, hold, frozen } = provisioner;
  return (
    <a
      href={`#/provisioners/${id}`}
      class={`cell toned ${health.status}`}
      data-key={id}
      title={[id, health.reason].filter(Boolean).join(": ")}
    >
      <b>{label}</b>
      <span class="quiet">
        <LiveRevision of={provisioner} />
      </span>
      <span class="badges">
        {health.status !== "well" && health.status !== "behind" && <Badge of={health.status} />}
        {behind && (
          <Badge of="behind">{behind.commits ? `${plural(behind.commits, "commit")} behind` : "behind"}</Badge>
        )}
        {hold && health.status !== "held" && <Badge of="held" />}
        {frozen && <Badge of="held">frozen</Badge>}
      </span>
    </a>
  );
}

function Cells({ of: provisioners, labelOf }: { of: ProvisionerView[]; labelOf(one: ProvisionerView): string }) {
  return (
    <div class="cells">
      {provisioners.map((one) => (
        <Cell key={one.id} of={one} label={labelOf(one)} />
      ))}
    </div>
  );
}

const idOf = (one: ProvisionerView) => one.id;

function Pipeline({ name, provisioners }: { name: string; provisioners: ProvisionerView[] }) {
  const placed = provisioners
    .filter((one) => one.environment)
    .sort((one, other) => byStage(one.environment!, other.environment!));
  const others = provisioners.filter((one) => !one.environment);
  const environments = [...new Set(placed.map((one) => one.environment!))];
  const roots = [...Map.groupBy(placed, (one) => one.root ?? one.id)].sort(([one], [other]) => byName(one, other));
  const isGrid = environments.length <= MOST_COLUMNS;
  const cellsOf = (all: ProvisionerView[]) => {
    if (!isGrid) return [<Cells of={all} labelOf={(one) => one.environment!} />];
    const inEach = environments.map((environment) => all.filter((one) => one.environment === environment));
    return inEach.map((some) => some.length > 0 && <Cells of={some} labelOf={idOf} />);
  };
  const rows = roots.map(([root, all]) => ({ key: root, cells: [<span class="mono">{root}</span>, ...cellsOf(all)] }));
  return (
    <div class={isGrid ? "roots grid" : "roots"}>
      <h3>
        <a href={hrefOf("runs", { pipeline: name })}>{name}</a>
      </h3>
      <Table headings={["Root", ...(isGrid ? environments : ["Environments"])]} rows={rows} />
      {others.length > 0 && (
        <div class="pad">
          <Cells of={others} labelOf={idOf} />
        </div>
      )}
    </div>
  );
}

export function Roots({ of: provisioners }: { of: ProvisionerView[] }) {
  const pipelines = [...Map.groupBy(provisioners, (one) => one.pipeline ?? "")].sort(([one], [other]) =>
    byName(one, other),
  );
  const hasEnvironments = ([name, all]: [string, ProvisionerView[]]) => name && all.some((one) => one.environment);
  const rest = pipelines.filter((pipeline) => !hasEnvironments(pipeline)).flatMap(([, all]) => all);
  return (
    <>
      {pipelines.filter(hasEnvironments).map(([name, all]) => (
        <Pipeline key={name} name={name} provisioners={all} />
      ))}
      {rest.length > 0 && (
        <div class="roots">
          {rest.length < provisioners.length && <h3>With no environment</h3>}
          <div class="pad">
            <Cells of={rest} labelOf={idOf} />
          </div>
        </div>
      )}
    </>
  );
}
