// Which provisioners have a module, a provider, an engine, a type or an object live.
import { call } from "../api/client";
import type { FindEntry, FindPage, Match } from "../api/schema";
import { Choice, Pager, Typed } from "../parts/Filters";
import { Table } from "../parts/layout";
import { Badge, ProvisionerLink } from "../parts/text";
import { plural, someOf, tally } from "../parts/words";
import { LiveRevision } from "../provisioner/LiveRevision";
import { hrefOf, useAddress, useTitle } from "../state/address";
import { useLoad } from "../state/loading";

const MOST_CALLS = 10;

async function find({
  module,
  provider,
  engine,
  type,
  id,
  deprecated,
  cursor,
}: Record<string, string | undefined>): Promise<FindPage | null> {
  if (!(module || provider || engine || type || id || deprecated)) return null;
  const found: FindPage = { items: [], unsearched: [], next: cursor };
  for (let calls = 0; calls < MOST_CALLS && !found.items.length && (!calls || found.next); calls++) {
    const query = {
      module,
      provider,
      engine,
      type,
      id,
      deprecated: Boolean(deprecated),
      cursor: found.next,
      limit: 200,
    };
    const page = await call("get", "/find", { query });
    Object.assign(found, { ...page, unsearched: [...found.unsearched, ...page.unsearched] });
  }
  return found;
}

function MatchLine({ provisioner, match: { name, version, address, count } }: { provisioner: string; match: Match }) {
  return (
    <div>
      <span class="mono">{name}</span> {version && <Badge of="none">{version}</Badge>}{" "}
      {typeof count === "number" && plural(count, "object")}{" "}
      {address && (
        <a class="mono" href={hrefOf(`provisioners/${provisioner}/history`, { address })} title="Its history">
          {address}
        </a>
      )}
    </div>
  );
}

function rowOf(entry: FindEntry, showsWarnings: boolean) {
  const has = [
    entry.matches.map((match) => <MatchLine provisioner={entry.provisioner} match={match} />),
    showsWarnings && entry.deprecations.map((warning) => <div class="quiet reason">{warning}</div>),
  ];
  return {
    key: entry.provisioner,
    cells: [<ProvisionerLink id={entry.provisioner} />, entry.environment, has, <LiveRevision of={entry} />],
  };
}

function Versions({ of: entries }: { of: FindEntry[] }) {
  const versions = entries.flatMap(({ matches }) =>
    matches.flatMap(({ name, version }) => (version ? `${name} ${version}` : [])),
  );
  return (
    <p class="badges pad" role="status">
      <b>{plural(entries.length, "provisioner")}</b>
      {tally(versions).map(([version, count]) => (
        <Badge key={version} of="none">{`${count} with ${version}`}</Badge>
      ))}
    </p>
  );
}

export function FindScreen() {
  useTitle("Find");
  const { query } = useAddress();
  const found = useLoad(JSON.stringify(query), () => find(query)).data;
  return (
    <>
      <h1>Find</h1>
      <p class="quiet">Which provisioners have it live. One must fit all that is given.</p>
      <section class="card">
        <div class="filters" role="search">
          <Typed name="id" label="An object’s id or ARN" />
          <Typed name="module" label="Module" placeholder="vpc@<5" />
          <Typed name="provider" label="Provider" placeholder="aws@<6" />
          <Typed name="type" label="Resource type" placeholder="aws_sqs_*" />
          <Typed name="engine" label="Engine" suggestions={["opentofu", "terraform"]} />
          <Choice name="deprecated" label="Warnings" options={["true"]} show={() => "of deprecation"} />
        </div>
        {found && (
          <>
            {found.items.length > 0 && <Versions of={found.items} />}
            {found.unsearched.length > 0 && (
              <p class="warning pad">
                Not searched, as their ids are not known until their next apply: {someOf(found.unsearched, 10)}.
              </p>
            )}
            <Table
              headings={["Provisioner", "Environment", "Has", "Live"]}
              rows={found.items.map((entry) => rowOf(entry, Boolean(query.deprecated)))}
              empty={found.next ? "None among those read so far." : "No provisioner has that live."}
            />
            <Pager next={found.next} first="First page" further="Next page" more="More may fit." />
          </>
        )}
      </section>
    </>
  );
}
