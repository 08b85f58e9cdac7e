// The dependencies between provisioners, coloured by health.
import { useMemo, useState } from "preact/hooks";
import { list } from "../api/client";
import type { ProvisionerView } from "../api/schema";
import { Loading } from "../parts/layout";
import { inWords, plural } from "../parts/words";
import { useAddress, useTitle } from "../state/address";
import { useLoad } from "../state/loading";
import { chosenProvisioners, FleetFilters, FleetPager } from "./filters";
import { BOX, draw, type Links, partsOf } from "./layout";

/** Of one joined set. More cannot be read, and take seconds to lay out. */
const MOST_BOXES = 250;
const MOST_CALLS = 20;
/** API Gateway takes an address of 10 KB. */
const IDS_IN_A_CALL = 60;

type Known = Map<string, ProvisionerView>;

/** With all that they depend on, as far as a few calls reach. */
async function withDependencies(chosen: ProvisionerView[]): Promise<Known> {
  const known: Known = new Map(chosen.map((one) => [one.id, one]));
  const asked = new Set(known.keys());
  for (let calls = 0; calls < MOST_CALLS; calls++) {
    const needed = new Set([...known.values()].flatMap((one) => one.depends_on));
    const missing = [...needed].filter((id) => !asked.has(id)).slice(0, IDS_IN_A_CALL);
    if (!missing.length) break;
    missing.forEach((id) => asked.add(id));
    const { items } = await list("/provisioners", { query: { ids: missing.join(",") } }, IDS_IN_A_CALL);
    items.forEach((one) => known.set(one.id, one));
  }
  return known;
}

function Part({ ids, links, known }: { ids: string[]; links: Links; known: Known }) {
  const shape = JSON.stringify(ids.map((id) => [id, links.get(id)]));
  const { width, top, height, boxWidth, boxes, arrows } = useMemo(() => draw(ids, links), [shape]);
  const [lit, setLit] = useState<string>();
  return (
    <div class="graph">
      <svg
        width={width}
        height={height}
        viewBox={`0 ${top} ${width} ${height}`}
        role="group"
        aria-label={`Dependencies of ${ids[0]}`}
      >
        {arrows.map(({ from, to, path }) => (
          <path
            key={`${from} ${to}`}
            data-key={`${from} ${to}`}
            d={path}
            class={lit && (lit === from || lit === to ? "lit" : "dim")}
            marker-end="url(#head)"
          />
        ))}
        {boxes.map(({ id, x, y }) => {
          const { health, depends_on } = known.get(id)!;
          const status = inWords(health.status);
          return (
            <a
              key={id}
              data-key={id}
              href={`#/provisioners/${id}`}
              class={`node toned ${health.status}`}
              aria-label={`${id} ${status}${depends_on.length ? `, depends on ${depends_on.join(", ")}` : ""}`}
              onPointerEnter={() => setLit(id)}
              onPointerLeave={() => setLit(undefined)}
              onFocus={() => setLit(id)}
              onBlur={() => setLit(undefined)}
            >
              <rect x={x} y={y} width={boxWidth} height={BOX.height} rx={8} />
              <text x={x + BOX.padding} y={y + 19}>
                {id}
              </text>
              <text x={x + BOX.padding} y={y + 35} class="status">
                {status}
              </text>
            </a>
          );
        })}
      </svg>
    </div>
  );
}

function Graphs({ known }: { known: Known }) {
  const links: Links = new Map([...known].map(([id, one]) => [id, one.depends_on]));
  const parts = partsOf(links);
  const tooMany = parts.reduce((sum, ids) => sum + Math.max(0, ids.length - MOST_BOXES), 0);
  const unknown = new Set([...links.values()].flat().filter((id) => !known.has(id))).size;
  return (
    <>
      <p class="quiet pad">
        {parts.length ? "An arrow leads to the one that depends on the other." : "None of these depends on another."}
        {tooMany + unknown > 0 &&
          ` Not drawn: ${plural(tooMany + unknown, "provisioner")}, which do not fit or which you cannot see.`}
      </p>
      <svg class="definitions" aria-hidden="true">
        <marker id="head" markerWidth={8} markerHeight={8} refX={7} refY={4} orient="auto" markerUnits="userSpaceOnUse">
          <polygon points="0,0 8,4 0,8" />
        </marker>
      </svg>
      <div class="graphs">
        {parts.map((ids) => (
          <Part key={ids[0]} ids={ids.slice(0, MOST_BOXES)} links={links} known={known} />
        ))}
      </div>
    </>
  );
}

export function GraphScreen() {
  useTitle("Dependencies");
  const load = async () => {
    const page = await chosenProvisioners();
    return { page, known: await withDependencies(page.items) };
  };
  const { page, known } = useLoad(JSON.stringify(useAddress().query), load, () => 15_000).data ?? {};
  return (
    <>
      <h1>Dependencies</h1>
      <section class="card">
        <FleetFilters shown={page?.items} />
        {known ? <Graphs known={known} /> : <Loading />}
        <FleetPager page={page} />
      </section>
    </>
  );
}
