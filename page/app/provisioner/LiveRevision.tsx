import type { ProvisionerView } from "../api/schema";
import { Commit } from "../parts/text";

export function LiveRevision({ of: { revision, commit } }: { of: Pick<ProvisionerView, "revision" | "commit"> }) {
  if (!revision) return <span class="quiet">nothing live</span>;
  return (
    <>
      revision {revision} {commit && <Commit id={commit} />}
    </>
  );
}
