// What can be done to one provisioner. Only what would be allowed is offered.
import { call } from "../api/client";
import type { Actions, ProvisionerDetail, RevisionView } from "../api/schema";
import { Action, Ask } from "../parts/Dialog";
import { textField } from "../parts/form";
import { hintForPage } from "../parts/hints";
import { Prose } from "../parts/text";
import { StartDialog } from "../run/StartDialog";
import { RollbackDialog } from "./RollbackDialog";

const LABELS = {
  run: "Start a run",
  preview: "Preview",
  rollback: "Roll back",
  check_drift: "Check for drift",
  remedy_drift: "Remedy drift",
};

export function ActionButtons({
  detail,
  actions,
  revisions,
}: {
  detail: ProvisionerDetail;
  actions: Actions;
  revisions: RevisionView[];
}) {
  const { id, pipeline, may_hold } = detail;
  const only = { id, live: actions.variables };
  return (
    <div class="actions">
      {pipeline && !actions.run && (
        <Action label={LABELS.run}>
          <StartDialog pipeline={pipeline} only={only} />
        </Action>
      )}
      {pipeline && !actions.preview && (
        <Action label={LABELS.preview}>
          <StartDialog pipeline={pipeline} only={only} preview />
        </Action>
      )}
      {!actions.rollback && (
        <Action label={LABELS.rollback}>
          <RollbackDialog id={id} revisions={revisions} usual={actions.rollback_to} />
        </Action>
      )}
      {may_hold && !detail.hold && (
        <Action label="Hold">
          <Ask
            title={`Hold ${id}`}
            says="No run may change it until it is released, but for its owners’ rollbacks and remedies of drift. Previews and drift checks go on."
            confirm="Put on hold"
            fields={[textField("Comment", "Whoever is refused a change is shown it.")]}
            send={async (given) =>
              void (await call("put", "/provisioners/{id}/hold", { id, body: { comment: given.Comment ?? "" } }))
            }
          />
        </Action>
      )}
      {may_hold && actions.releases.length > 0 && (
        <Action label="Release">
          <Ask
            title={`Release ${id}`}
            says={<Prose text={`It ends ${actions.releases.join(", and ")}.`} />}
            confirm="Release it"
            send={async () => void (await call("delete", "/provisioners/{id}/hold", { id }))}
          />
        </Action>
      )}
    </div>
  );
}

/** Why the rest are not offered, to someone who has the right to start them. */
export function NotOffered({ detail, actions }: { detail: ProvisionerDetail; actions: Actions }) {
  const refused = (Object.keys(LABELS) as (keyof typeof LABELS)[]).filter(
    (name) => actions[name] && (name !== "remedy_drift" || detail.drift?.drifted),
  );
  if (!detail.may_start || !refused.length) return null;
  const byReason = Map.groupBy(refused, (name) => actions[name]!.message);
  return (
    <details class="not-offered quiet">
      <summary>Not offered now: {refused.map((name) => LABELS[name]).join(", ")}</summary>
      {[...byReason].map(([message, names]) => (
        <p>
          <b>{names.map((name) => LABELS[name]).join(", ")}:</b> <Prose text={message} />.{" "}
          {actions[names[0]]!.code === "held" && `${hintForPage(actions[names[0]]!.hint)}.`}
        </p>
      ))}
    </details>
  );
}
