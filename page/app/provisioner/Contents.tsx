// What a provisioner has: its outputs, resources and revisions.
import { useState } from "preact/hooks";
import { call, type Listed } from "../api/client";
import type { OutputView, RevisionView } from "../api/schema";
import { asTrouble, type Trouble } from "../api/trouble";
import { hintForPage } from "../parts/hints";
import { Batches, Card, Loading, Table } from "../parts/layout";
import { Badge, Commit, Moment, RunLink, Who } from "../parts/text";
import { matcher } from "../parts/words";
import { hrefOf } from "../state/address";
import { useLoad } from "../state/loading";

/** A link to a large value lasts a few minutes. */
const LINK_LIFE = 120_000;

/** `version` changes with whatever can change these. */
interface ContentProps {
  id: string;
  version: string;
}

function OutputValue({ of: { sensitive, link, value } }: { of: OutputView }) {
  if (sensitive) return <em>sensitive</em>;
  if (!link) return <pre>{JSON.stringify(value, null, 2)}</pre>;
  return (
    <a href={link.url} rel="noreferrer" target="_blank">
      Too large to show here: open it
    </a>
  );
}

export function Outputs({ id, version }: ContentProps) {
  const published = useLoad(
    version,
    () => call("get", "/provisioners/{id}/outputs", { id }),
    ({ outputs }) => (Object.values(outputs).some(({ link }) => link) ? LINK_LIFE : null),
  ).data;
  const rows =
    published &&
    Object.entries(published.outputs).map(([name, output]) => ({
      key: name,
      cells: [name, <OutputValue of={output} />],
    }));
  return (
    <Card title="Outputs">
      <Table headings={["Name", "Value"]} rows={rows} empty="No output." />
    </Card>
  );
}

/** With `why` if it has no state that can be listed. */
async function addressesOf(id: string): Promise<{ addresses: string[]; why?: Trouble }> {
  const addresses: string[] = [];
  try {
    for (let cursor: string | null | undefined = "0"; cursor;) {
      const page: { items: string[]; next?: string | null } = await call("get", "/provisioners/{id}/resources", {
        id,
        query: { cursor },
      });
      addresses.push(...page.items);
      cursor = page.next;
    }
  } catch (failure) {
    if (asTrouble(failure).code !== "not_found") throw failure;
    return { addresses: [], why: asTrouble(failure) };
  }
  return { addresses };
}

export function Resources({ id, version }: ContentProps) {
  const [search, setSearch] = useState("");
  const { addresses, why } = useLoad(version, () => addressesOf(id)).data ?? {};
  const found = addresses?.filter(matcher(search)) ?? [];
  const row = (address: string) => (
    <div key={address} class="resource head">
      <a class="address" href={hrefOf(`provisioners/${id}/history`, { address })}>
        {address}
      </a>
    </div>
  );
  return (
    <Card title="Resources">
      <div class="tools">
        <input
          type="search"
          aria-label="Search the resources"
          placeholder="Search the resources"
          onInput={(event) => setSearch(event.currentTarget.value)}
        />
        <span class="quiet">
          {addresses &&
            `${found.length.toLocaleString()} of ${addresses.length.toLocaleString()}. Each leads to its history.`}
        </span>
      </div>
      {!addresses && <Loading />}
      {why && <p class="quiet pad">{`${why.message}. ${hintForPage(why.hint ?? "")}.`}</p>}
      <Batches items={found} size={25}>
        {(shown) => shown.map(row)}
      </Batches>
    </Card>
  );
}

export function RevisionMarks({ of: { number, live, complete, destroyed, changed, restores } }: { of: RevisionView }) {
  return (
    <>
      {number} {live && <Badge of="clean">live</Badge>}
      {!complete && <Badge of="failed" />}
      {destroyed && <Badge of="delete">destroy</Badge>}
      {restores && <Badge of="rolled_back">back to {restores}</Badge>}
      {!changed && <Badge of="none">no changes</Badge>}
    </>
  );
}

export function Revisions({ id, page }: { id: string; page?: Listed<RevisionView> }) {
  const row = (revision: RevisionView) => ({
    key: `${revision.number}`,
    cells: [
      <RevisionMarks of={revision} />,
      <Moment at={revision.at} />,
      <RunLink id={revision.run} />,
      revision.commit && <Commit id={revision.commit} />,
      revision.by && <Who account={revision.by} />,
    ],
  });
  return (
    <Card title="Revisions">
      <Batches items={page?.items ?? []} size={10}>
        {(shown) => (
          <Table
            headings={["Revision", "Applied", "Run", "Commit", "By"]}
            rows={page && shown.map(row)}
            empty="No revision yet."
          />
        )}
      </Batches>
      <p class="pager">
        {page?.next && <span class="quiet">These are the newest {page.items.length}.</span>}
        <a href={`#/provisioners/${id}/history`}>What each changed</a>
      </p>
    </Card>
  );
}
