// What has drifted, by cause, with what can be done about it.
import { call, list } from "../api/client";
import type { Check, ProvisionerView } from "../api/schema";
import { Batches, Card, Loading, Table } from "../parts/layout";
import { Badge, Moment, ProvisionerLink } from "../parts/text";
import { plural, someOf } from "../parts/words";
import { Changer } from "../plan/Difference";
import { DriftFindings, Remedies } from "../provisioner/Drift";
import { useTitle } from "../state/address";
import { useLoad } from "../state/loading";
import { HEALTHS } from "./filters";

/** Drift makes a provisioner's health `drifted`, or is hidden by a worse one. */
const UNWELL = HEALTHS.slice(0, HEALTHS.indexOf("drifted") + 1);
const MOST = 1000;

type Checked = ProvisionerView & { drift: Check };

async function unclean(): Promise<{ all: Checked[]; isWhole: boolean }> {
  const pages = await Promise.all(UNWELL.map((health) => list("/provisioners", { query: { health } }, MOST)));
  const isUnclean = (one: ProvisionerView): one is Checked => Boolean(one.drift) && one.drift?.status !== "clean";
  return { all: pages.flatMap((page) => page.items).filter(isUnclean), isWhole: pages.every((page) => !page.next) };
}

/** Rights go by team, so each cause is of one. */
function causeOf({ id, team, drift }: Checked): string {
  return JSON.stringify([team, drift.status, drift.cause ?? drift.failed_checks ?? drift.error?.message ?? id]);
}

function CauseTitle({ of: all }: { of: Checked[] }) {
  const [{ drift }] = all;
  const latest = drift.differences?.flatMap((difference) => difference.changed_by?.calls[0] ?? [])[0];
  if (latest) {
    return (
      <span>
        Changed by <Changer call={latest} />
      </span>
    );
  }
  if (drift.drifted)
    return <span>A change to {someOf([...new Set(all.flatMap((one) => one.drift.drifted?.addresses ?? []))])}</span>;
  return <span>{drift.failed_checks ? "A check does not hold" : "It cannot be checked"}</span>;
}

function Cause({ of: all }: { of: Checked[] }) {
  const [first] = all;
  const rights = useLoad(first.id, () => call("get", "/provisioners/{id}", { id: first.id })).data;
  const row = (one: Checked) => ({
    key: one.id,
    cells: [<ProvisionerLink id={one.id} />, <DriftFindings check={one.drift} />, <Moment at={one.drift.at} />],
  });
  const title = (
    <>
      <CauseTitle of={all} /> <Badge of={first.drift.status}>{plural(all.length, "provisioner")}</Badge>
    </>
  );
  return (
    <Card title={title}>
      <div class="actions pad">
        {rights && (
          <Remedies of={all} mayCheck={rights.may_start} mayRemedy={rights.may_start} mayIgnore={rights.may_hold} />
        )}
      </div>
      <Batches items={all} size={5}>
        {(shown) => <Table headings={["Provisioner", "What differs", "Checked"]} rows={shown.map(row)} />}
      </Batches>
    </Card>
  );
}

export function DriftScreen() {
  useTitle("Drift");
  const found = useLoad("drift", unclean, () => 15_000).data;
  const causes = [...Map.groupBy(found?.all ?? [], causeOf)].sort(([, one], [, other]) => other.length - one.length);
  return (
    <>
      <h1>Drift</h1>
      {found ? (
        <p class="quiet">
          {causes.length
            ? `${plural(found.all.length, "provisioner")}, with ${plural(causes.length, "cause")}.`
            : "No check has found drift that needs a person."}
          {!found.isWhole && ` Only the first ${MOST.toLocaleString()} of each health are shown.`}
        </p>
      ) : (
        <Loading />
      )}
      {causes.map(([cause, all]) => (
        <Cause key={cause} of={all} />
      ))}
    </>
  );
}
