// The fleet: what waits for you, what is not well, and every root by environment.
import { call, list, type Listed } from "../api/client";
import type { HealthGroup, RunView } from "../api/schema";
import { Batches, Card, Loading, Table } from "../parts/layout";
import { Age, Badge, Prose, ProvisionerLink, RunLink, Who } from "../parts/text";
import { inWords, someOf } from "../parts/words";
import { Counts } from "../plan/Counts";
import { LiveRevision } from "../provisioner/LiveRevision";
import { RunTable } from "../run/RunTable";
import { RunIndex } from "../run/subjects";
import { hrefOf, useAddress, useTitle } from "../state/address";
import { useLoad } from "../state/loading";
import { chosenProvisioners, FleetFilters, FleetPager } from "./filters";
import { Roots } from "./Roots";

const pause = () => 15_000;

function Waiting({ page }: { page?: Listed<RunView> }) {
  const row = (run: RunView) => {
    const index = new RunIndex(run);
    const plans = run.approvals.flatMap((approval) => index.plansOf(approval));
    const [{ message, since }] = run.approvals;
    const asks = (
      <>
        <div>{run.approvals.length > 1 ? `${run.approvals.length} approvals` : message}</div>
        {plans.length > 0 && <Counts of={plans} />}
      </>
    );
    const names = someOf(run.approvals.flatMap((approval) => approval.provisioners));
    return {
      key: run.id,
      cells: [
        <RunLink id={run.id} />,
        run.pipeline,
        names,
        asks,
        since && <Age since={since} />,
        <Who account={run.starter} person={run.person} />,
      ],
    };
  };
  return (
    <Card title="Waiting for you">
      <Table
        headings={["Run", "Pipeline", "Provisioners", "Asks", "For", "Started by"]}
        rows={page?.items.map(row)}
        empty={page?.next ? "None of the newest waits for you." : "Nothing waits for you."}
      />
      {page?.next && (
        <p class="pager">
          <a href={hrefOf("runs", { status: "awaiting_approval" })}>All that await approval</a>
        </p>
      )}
    </Card>
  );
}

function NeedingAttention({ groups }: { groups?: HealthGroup[] }) {
  const present = groups?.filter(({ items, more }) => items.length || more) ?? [];
  // To wait for an approval is what every change goes through.
  const rows = present
    .filter(({ health }) => health !== "waiting")
    .flatMap(({ items }) => items)
    .map((one) => {
      const { status, since, run, reason } = one.health;
      const health = (
        <>
          <Badge of={status} />
          <div class="quiet reason">{reason && <Prose text={reason} />}</div>
        </>
      );
      return {
        key: one.id,
        cells: [
          <ProvisionerLink id={one.id} />,
          health,
          since && <Age since={since} />,
          run && <RunLink id={run} />,
          <LiveRevision of={one} />,
        ],
      };
    });
  return (
    <Card title="Needs attention">
      <p class="badges pad">
        {present.map(({ health, items, more }) => (
          <a
            key={health}
            href={hrefOf("", { health })}
            onClick={() => document.getElementById("all")?.scrollIntoView()}
          >
            <Badge of={health}>{`${items.length}${more ? " or more" : ""} ${inWords(health)}`}</Badge>
          </a>
        ))}
      </p>
      <Batches items={rows} size={5}>
        {(shown) => (
          <Table
            headings={["Provisioner", "Health", "For", "Run", "Live"]}
            rows={groups && shown}
            empty={present.length ? "All others are well." : "All are well."}
          />
        )}
      </Batches>
    </Card>
  );
}

export function FleetScreen() {
  useTitle("Fleet");
  const { query } = useAddress();
  const mine = useLoad("approvals", () => list("/approvals", {}, 20), pause).data;
  const fleet = useLoad("fleet", () => call("get", "/fleet", {}), pause).data;
  const page = useLoad(JSON.stringify(query), chosenProvisioners, pause).data;
  const runs = useLoad("runs", () => list("/runs", {}, 10), pause).data;
  return (
    <>
      <h1>Fleet</h1>
      <Waiting page={mine} />
      <NeedingAttention groups={fleet?.groups} />
      <Card title="Roots by environment" id="all">
        <FleetFilters shown={page?.items} />
        {page ? <Roots of={page.items} /> : <Loading />}
        {page?.items.length === 0 && (
          <p class="quiet pad">{page.next ? "None among those read so far." : "No provisioner fits."}</p>
        )}
        <FleetPager page={page} />
      </Card>
      <Card title="Recent runs">
        <RunTable runs={runs?.items} empty="No run yet." />
        <p class="pager">
          <a href="#/runs">All runs</a>
        </p>
      </Card>
    </>
  );
}
