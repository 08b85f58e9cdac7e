// One provisioner: its health, holds, lock, drift and runs, and what it has.
import { call, list } from "../api/client";
import type { Actions, LockEntry, ProvisionerDetail, RunLine } from "../api/schema";
import { Card, Facts, Loading } from "../parts/layout";
import { Age, Badge, Commit, Moment, Prose, ProvisionerLink, RunLink, Who, withCommas } from "../parts/text";
import { plural } from "../parts/words";
import { RunTable } from "../run/RunTable";
import { hrefOf, useTitle } from "../state/address";
import { useLoad } from "../state/loading";
import { ActionButtons, NotOffered } from "./Actions";
import { Outputs, Resources, Revisions } from "./Contents";
import { DriftFindings, Remedies, WaiverLine } from "./Drift";
import { LiveRevision } from "./LiveRevision";

const MOST_REVISIONS = 200;

/** What keeps it from being changed. */
function Obstacles({
  detail: { hold, frozen, held_by, held_against_pushes, unsaved_state },
}: {
  detail: ProvisionerDetail;
}) {
  const lines = [
    hold && ["Held by ", <Who account={hold.by} />, " since ", <Moment at={hold.at} />, `: ${hold.comment}`],
    frozen && <Prose text={frozen.reason} />,
    held_by && `Pull request ${held_by.number} of ${held_by.repository} has been applied, and holds it.`,
    held_against_pushes && "Pushes leave it alone until its source changes or it is released.",
    unsaved_state &&
      `Its backend refused the state ${unsaved_state}. No plan is made until that is pushed or dismissed.`,
  ].filter(Boolean);
  if (!lines.length) return null;
  return (
    <div class="callout warn">
      {lines.map((line) => (
        <p>{line}</p>
      ))}
    </div>
  );
}

function lockLine({ run, stage, since }: LockEntry, verb: string) {
  return (
    <div key={`${run}/${stage}`}>
      <RunLink id={run} />, stage {stage}, {verb} <Age since={since} />
    </div>
  );
}

function Overview({ detail }: { detail: ProvisionerDetail }) {
  const { id, pipeline, depends_on, lock, behind } = detail;
  return (
    <Facts
      of={{
        Pipeline: pipeline && [
          <a href={hrefOf("runs", { pipeline })}>{pipeline}</a>,
          detail.left_behind && ", which no longer declares it",
        ],
        Root: detail.root,
        Environment: detail.environment,
        Team: detail.team,
        "Renamed to": detail.renamed_to && <ProvisionerLink id={detail.renamed_to} />,
        Live: <LiveRevision of={detail} />,
        Behind: behind && [
          behind.commits ? `By ${plural(behind.commits, "commit")}, up to ` : "",
          behind.commit && [<Commit id={behind.commit} />, ": "],
          <Prose text={behind.reason} />,
        ],
        "Depends on": depends_on.length > 0 && [
          withCommas(depends_on.map((other) => <ProvisionerLink id={other} />)),
          " · ",
          <a href={hrefOf("dependencies", { search: id })}>as a graph</a>,
        ],
        Lock: lock ? lockLine(lock.holder, "under way for") : <span class="quiet">free</span>,
        Queue: lock && lock.queue.length > 0 && lock.queue.map((entry) => lockLine(entry, "waiting for")),
        Expires: detail.expires_at && <Moment at={detail.expires_at} />,
      }}
    />
  );
}

function Drift({ detail, actions }: { detail: ProvisionerDetail; actions?: Actions }) {
  const { id, drift, watch, waivers, may_hold } = detail;
  const schedule = watch?.schedule ? `Checked on the schedule ${watch.schedule}.` : "It has no schedule.";
  return (
    <div class="pad">
      <p>
        {drift
          ? [
              <Badge of={drift.status} />,
              " ",
              <Moment at={drift.at} />,
              drift.run && [", run ", <RunLink id={drift.run} />],
            ]
          : "Never checked"}
        . <span class="quiet">{schedule}</span>
      </p>
      {drift && <DriftFindings check={drift} />}
      {waivers.map((waiver) => (
        <WaiverLine key={waiver.address} id={id} waiver={waiver} mayEnd={may_hold} />
      ))}
      <div class="actions">
        {actions && (
          <Remedies
            of={[detail]}
            mayCheck={!actions.check_drift}
            mayRemedy={!actions.remedy_drift}
            mayIgnore={may_hold}
          />
        )}
      </div>
    </div>
  );
}

export function ProvisionerScreen({ id }: { id: string }) {
  useTitle(id);
  const load = () =>
    Promise.all([call("get", "/provisioners/{id}", { id }), list("/runs", { query: { provisioner: id } }, 10)]);
  const { data } = useLoad(id, load, () => 5000);
  return data ? <Provisioner detail={data[0]} runs={data[1].items} /> : <Loading />;
}

function Provisioner({ detail, runs }: { detail: ProvisionerDetail; runs: RunLine[] }) {
  const { id, revision, health, lock, hold, frozen, held_by, behind } = detail;
  // What it has changes only with a run.
  const version = JSON.stringify([revision, health, lock?.holder, runs.map((run) => [run.id, run.status])]);
  const { actions, revisions } =
    useLoad(JSON.stringify([version, hold, frozen, held_by, behind]), async () => {
      const [actions, revisions] = await Promise.all([
        call("get", "/provisioners/{id}/actions", { id }),
        list("/provisioners/{id}/revisions", { id }, MOST_REVISIONS),
      ]);
      return { actions, revisions };
    }).data ?? {};
  return (
    <>
      <div class="title">
        <h1>
          {id} <Badge of={health.status} />
        </h1>
        {actions && revisions && <ActionButtons detail={detail} actions={actions} revisions={revisions.items} />}
      </div>
      <p class="quiet">
        {health.since && ["Since ", <Moment at={health.since} />]}
        {health.run && [health.since ? ", by run " : "By run ", <RunLink id={health.run} />]}
        {health.reason && [": ", <Prose text={health.reason} />]}
      </p>
      <Obstacles detail={detail} />
      {actions && <NotOffered detail={detail} actions={actions} />}
      <Card title="Overview">
        <Overview detail={detail} />
      </Card>
      <Card title="Drift">
        <Drift detail={detail} actions={actions} />
      </Card>
      <Card title="Runs">
        <RunTable runs={runs} empty="No run yet." />
        <p class="pager">
          <a href={hrefOf("runs", { provisioner: id })}>All its runs</a>
        </p>
      </Card>
      <Outputs id={id} version={version} />
      <Resources id={id} version={version} />
      <Revisions id={id} page={revisions} />
    </>
  );
}
