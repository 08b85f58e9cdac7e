// Runs, as a list with filters.
import { call, list } from "../api/client";
import type { CallerView, RunKind, Status } from "../api/schema";
import { Action } from "../parts/Dialog";
import { Choice, Pager, Typed } from "../parts/Filters";
import { inWords } from "../parts/words";
import { useAddress, useTitle } from "../state/address";
import { useLoad } from "../state/loading";
import { usePipelineNames } from "./pipelines";
import { RunTable } from "./RunTable";
import { StartDialog } from "./StartDialog";

/** These have a list of their own in the table, and are always shown as they are named. */
const UNDER_WAY: Status[] = ["queued", "running", "awaiting_approval"];
/** Each finds every run that has these words in its result. */
const RESULTS = [
  ...UNDER_WAY,
  ..."succeeded failed rolled_back rollback_failed rejected expired cancelled previewed destroyed adopted".split(" "),
  ..."drift_found no_drift a_check_fails inconclusive".split(" "),
];
const KINDS: RunKind[] = ["apply", "preview", "drift_check", "drift_remedy", "rollback", "destroy", "adopt", "state"];
const MOST_SUGGESTED = 400;

function PipelineActions({ name }: { name: string }) {
  const form = useLoad(name, () => call("get", "/pipelines/{name}/form", { name })).data;
  if (!form?.may_start) return null;
  return (
    <div class="actions">
      <Action label={`Start a run of ${name}`}>
        <StartDialog pipeline={name} />
      </Action>
      <Action label={`Preview ${name}`}>
        <StartDialog pipeline={name} preview />
      </Action>
    </div>
  );
}

export function RunsScreen({ me }: { me: CallerView }) {
  useTitle("Runs");
  const { query } = useAddress();
  const { prefix, pipeline, provisioner, status, kind, by, cursor } = query;
  const filter = {
    pipeline,
    provisioner,
    by,
    cursor,
    prefix: prefix?.toLowerCase(),
    kind: kind as RunKind,
    status: UNDER_WAY.find((one) => one === status),
    result: status && inWords(status),
  };
  const page = useLoad(
    JSON.stringify(query),
    () => list("/runs", { query: filter }, 25),
    () => 10_000,
  ).data;
  const pipelines = usePipelineNames();
  const fitting = useLoad(JSON.stringify([pipeline, provisioner]), () =>
    list("/provisioners", { query: { pipeline, search: provisioner } }, MOST_SUGGESTED),
  ).data;
  const ids = fitting?.items.map(({ id }) => id) ?? [];
  const people = new Set([me.person, ...(page?.items.flatMap((run) => run.person ?? []) ?? [])]);

  const isPartOfAName = provisioner && ids.length > 0 && !ids.includes(provisioner);
  const none = isPartOfAName
    ? "No provisioner has just that name. Choose one of those that are offered."
    : "No run fits.";
  return (
    <>
      <div class="title">
        <h1>Runs</h1>
        {pipeline && pipelines.includes(pipeline) && <PipelineActions key={pipeline} name={pipeline} />}
      </div>
      <section class="card">
        <div class="filters" role="search">
          <Typed name="prefix" label="Id starts with" />
          <Choice name="pipeline" label="Pipeline" options={pipelines} show={String} />
          <Typed name="provisioner" label="Provisioner" suggestions={ids} />
          <Choice name="status" label="Result" options={RESULTS} />
          <Choice name="kind" label="Kind" options={KINDS} />
          <Typed name="by" label="Started by" suggestions={[...people]} />
        </div>
        <RunTable runs={page?.items} empty={page?.next ? "None among the runs that have been read so far." : none} />
        <Pager next={page?.next} first="Newest" further="Older" more="Older runs may fit too." />
      </section>
    </>
  );
}
