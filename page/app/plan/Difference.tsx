import type { Call, DriftDifference } from "../api/schema";
import { Badge, Moment, Who } from "../parts/text";

export const placeOf = ({ address, paths }: DriftDifference) =>
  paths.length ? `${address} (${paths.join(", ")})` : address;

export function Changer({ call: { principal, provisioners } }: { call: Call }) {
  return provisioners ? <>provisioner {provisioners.join(" or ")}</> : <Who account={principal} />;
}

/** One thing that differs from a live revision, with who changed it. */
export function Difference({ of: difference }: { of: DriftDifference }) {
  const { calls, doubt } = difference.changed_by ?? {};
  return (
    <>
      <Badge of={difference.class} /> <span class="mono">{placeOf(difference)}</span>
      {calls?.length === 0 && " who changed it: not found"}
      {calls?.map((call, index) => (
        <>
          {index ? ", and before that by " : " changed by "}
          <Changer call={call} /> with {call.call}, <Moment at={call.at} />
        </>
      ))}
      {doubt && <span class="quiet"> ({doubt})</span>}
    </>
  );
}
