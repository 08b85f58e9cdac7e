// What plans change, in numbers.
import type { Changes, Effect, PlanView } from "../api/schema";
import { Badge } from "../parts/text";
import { plural } from "../parts/words";

/** In the order shown. */
export const SIGNS: Record<Effect, string> = {
  unknown: "?",
  delete: "−",
  replace: "±",
  forget: "∅",
  update: "~",
  create: "+",
  import: "←",
  move: "→",
};
/** What follows a count, where that is no verb. */
const COUNTED: Record<string, string> = {
  unknown: "with an unknown action",
  may_replace: "may be replaced",
  put_off: "put off",
};

type Counted = Pick<PlanView, "changes"> & Partial<Pick<PlanView, "actions" | "output_changes" | "has_changes">>;

/** How many objects it destroys, or may do anything to. */
export const dangerOf = ({ changes }: Counted) => changes.delete + changes.replace + (changes.unknown ?? 0);

/** Those of all the `plans` together. */
export function Counts({ of: plans }: { of: Counted[] }) {
  const sum = (count: (plan: Counted) => number | undefined) =>
    plans.reduce((total, plan) => total + (count(plan) ?? 0), 0);
  const count = (verb: string) => {
    if (verb === "invoke") return sum((plan) => plan.actions);
    const all = sum((plan) => plan.changes[verb as keyof Changes]);
    return verb === "replace" ? all - sum((plan) => plan.changes.may_replace) : all;
  };
  const verbs = [...Object.keys(SIGNS), "may_replace", "put_off", "invoke"].filter(count);
  if (!verbs.length) {
    const outputs = sum((plan) => plan.output_changes);
    const hasOthers = plans.some((plan) => plan.has_changes || plan.changes.versions);
    return (
      <Badge of="none">
        {outputs ? plural(outputs, "output change") : hasOthers ? "no resource changes" : "no changes"}
      </Badge>
    );
  }
  return (
    <>
      {verbs.map((verb) => (
        <Badge key={verb} of={verb}>
          {count(verb).toLocaleString()} {COUNTED[verb] ?? `to ${verb}`}
        </Badge>
      ))}
    </>
  );
}
