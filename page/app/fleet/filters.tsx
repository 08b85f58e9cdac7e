// The provisioners that the address's filters choose, a page at a time.
import { list, type Listed } from "../api/client";
import type { HealthStatus, ProvisionerView } from "../api/schema";
import { Choice, Pager, Typed } from "../parts/Filters";
import { usePipelineNames } from "../run/pipelines";
import { address } from "../state/address";

/** The worst first. */
export const HEALTHS: HealthStatus[] = [
  "stuck",
  "half_applied",
  "failing",
  "rolled_back",
  "drifted",
  "behind",
  "held",
  "waiting",
  "not_applied",
  "well",
];
const PAGE = 400;

export function chosenProvisioners(): Promise<Listed<ProvisionerView>> {
  const { search, pipeline, health, cursor } = address().query;
  return list("/provisioners", { query: { search, pipeline, cursor, health: health as HealthStatus } }, PAGE);
}

export function FleetFilters({ shown = [] }: { shown?: ProvisionerView[] }) {
  const words = new Set(
    shown.flatMap(({ environment, root, team }) => [environment ?? [], root ?? [], team ?? []].flat()),
  );
  return (
    <div class="filters" role="search">
      <Typed
        name="search"
        label="Search"
        placeholder="Name, root, environment, team or commit"
        suggestions={[...words].sort()}
      />
      <Choice name="pipeline" label="Pipeline" options={usePipelineNames()} show={String} />
      <Choice name="health" label="Health" options={HEALTHS} />
    </div>
  );
}

export function FleetPager({ page }: { page?: Listed<ProvisionerView> }) {
  const more = `These go by name, and more may fit. A root’s other environments can be on another page.`;
  return <Pager next={page?.next} first="First page" further="Next page" more={more} />;
}
