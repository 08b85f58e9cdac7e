// The applies that have changed a provisioner, or one of its resources.
import { list } from "../api/client";
import type { HistoryEntry, ResourceChangeView } from "../api/schema";
import { Pager, Typed } from "../parts/Filters";
import { Table } from "../parts/layout";
import { Badge, Commit, Moment, ProvisionerLink, RunLink, Who, withCommas } from "../parts/text";
import { useAddress, useTitle } from "../state/address";
import { useLoad } from "../state/loading";
import { RevisionMarks } from "./Contents";

function Change({ of: { action, address, attributes, moved_from, fate } }: { of: ResourceChangeView }) {
  return (
    <li>
      <Badge of={action} /> <span class="mono">{address}</span>{" "}
      <span class="quiet">
        {[attributes.join(", "), moved_from && `moved from ${moved_from}`].filter(Boolean).join("; ")}
      </span>{" "}
      {fate && <Badge of={fate} />}
    </li>
  );
}

function rowOf(entry: HistoryEntry) {
  const changes = (
    <ul class="plain">
      {entry.resources.map((resource) => (
        <Change of={resource} />
      ))}
      {entry.more_resources > 0 && <li>and {entry.more_resources.toLocaleString()} more</li>}
      {!entry.resources.length && <li class="quiet">No resource.</li>}
    </ul>
  );
  const why = (
    <>
      <RunLink id={entry.run} /> {entry.title} {entry.commit && <Commit id={entry.commit} />}
    </>
  );
  return {
    key: `${entry.number}`,
    cells: [
      <RevisionMarks of={entry} />,
      <Moment at={entry.at} />,
      changes,
      why,
      entry.by && <Who account={entry.by} />,
      withCommas(entry.approved_by.map((account) => <Who account={account} />)),
    ],
  };
}

export function HistoryScreen({ id }: { id: string }) {
  useTitle(`History of ${id}`);
  const { address, cursor } = useAddress().query;
  const page = useLoad(JSON.stringify([address, cursor]), () =>
    list("/provisioners/{id}/history", { id, query: { address, cursor } }, 20),
  ).data;
  const known = new Set(page?.items.flatMap((entry) => entry.resources.map((resource) => resource.address)));
  return (
    <>
      <h1>
        <span>
          History of <ProvisionerLink id={id} />
        </span>
      </h1>
      <section class="card">
        <div class="filters" role="search">
          <Typed
            name="address"
            label="A resource, a module or an attribute. * matches any text."
            suggestions={[...known]}
          />
        </div>
        <Table
          headings={["Revision", "When", "Changed", "Run", "Started by", "Approved by"]}
          rows={page?.items.map(rowOf)}
          empty={page?.next ? "None among the applies read so far." : "No apply has changed that."}
        />
        <Pager next={page?.next} first="Newest" further="Older" more="Older applies may fit too." />
      </section>
    </>
  );
}
