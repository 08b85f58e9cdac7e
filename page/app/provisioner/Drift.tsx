// What a drift check has found, and its remedies, for one provisioner or for all that have one cause.
import { useRef } from "preact/hooks";
import { call, forEach } from "../api/client";
import type { Check, ProvisionerView, Remedy, Waiver } from "../api/schema";
import { asTrouble } from "../api/trouble";
import { Action, Ask } from "../parts/Dialog";
import { type FormField, textField } from "../parts/form";
import { Moment, Who } from "../parts/text";
import { plural, someOf } from "../parts/words";
import { Difference } from "../plan/Difference";
import type { Texts } from "../state/drafts";

const DAYS = ["1", "7", "30", "90", "365"];

export function DriftFindings({ check }: { check: Check }) {
  const { differences = [], more_differences = 0, drifted, failed_checks, error } = check;
  return (
    <>
      <ul class="plain">
        {differences.map((difference) => (
          <li>
            <Difference of={difference} />
          </li>
        ))}
        {more_differences > 0 && <li>and {more_differences} more</li>}
        {/* An earlier release's check has only the addresses. */}
        {!differences.length && drifted?.addresses.map((address) => <li class="mono">{address}</li>)}
      </ul>
      {failed_checks && <pre>{failed_checks.join("\n")}</pre>}
      {error && <pre>{error.message}</pre>}
    </>
  );
}

interface ForEachProps {
  all: ProvisionerView[];
  title: string;
  says: string;
  confirm: string;
  fields?: FormField[];
  /** It gives the run that it has started, if it starts one. */
  act(id: string, given: Texts, key: string): Promise<{ run?: string }>;
}

/** One that is refused keeps none of the others back, and another try is only for those that were. */
function AskForEach({ all, title, act, says, ...rest }: ForEachProps) {
  // Any that join the cause while the dialog is open are not among those that it named.
  const ids = useRef(all.map(({ id }) => id)).current;
  const done = useRef(new Set<string>()).current;
  const send = async (given: Texts, key: string) => {
    if (ids.length === 1) return act(ids[0], given, key);
    const refusals = await forEach(
      ids.filter((id) => !done.has(id)),
      (id) =>
        act(id, given, `${key} ${id}`).then(
          () => void done.add(id),
          (failure) => ({ id, ...asTrouble(failure) }),
        ),
    );
    const refused = refusals.filter((refusal) => refusal !== undefined);
    if (!refused.length) return;
    const lines = refused.map(({ id, message }) => `${id}: ${message}`);
    throw {
      ...refused[0],
      message: [`Done for ${done.size} of ${ids.length}, and not for these:`, ...lines].join("\n"),
    };
  };
  const isOne = ids.length === 1;
  return (
    <Ask
      title={`${title} ${isOne ? ids[0] : plural(ids.length, "provisioner")}`}
      says={isOne ? says : `${says} This is for each of ${someOf(ids, 50)}.`}
      send={send}
      {...rest}
    />
  );
}

/** What its drifted differences would be waived by. */
function placesOf(all: ProvisionerView[]): string[] {
  const drifted = all
    .flatMap(({ drift }) => drift?.differences ?? [])
    .filter((difference) => difference.class === "drifted");
  return [...new Set(drifted.flatMap(({ address, paths }) => [...paths.map((path) => `${address}.${path}`), address]))];
}

interface RemediesProps {
  of: ProvisionerView[];
  mayCheck: boolean;
  mayRemedy: boolean;
  mayIgnore: boolean;
}

export function Remedies({ of: all, mayCheck, mayRemedy, mayIgnore }: RemediesProps) {
  const hasDrifted = all.some(({ drift }) => drift?.drifted);
  const names = all.length > 1 ? `in ${all[0].id} and others` : `in ${all[0].id}`;
  const places = placesOf(all);
  const remedy = (remedy: Remedy) => async (id: string, _: Texts, key: string) => ({
    run: (await call("post", "/provisioners/{id}/drift/remedy", { id, key, body: { remedy } })).id,
  });
  const check = async (id: string, _: Texts, key: string) => ({
    run: (await call("post", "/provisioners/{id}/drift/check", { id, key })).id,
  });
  const waive = async (id: string, { What = "", Days = "30", Comment = "" }: Texts) => {
    await call("put", "/provisioners/{id}/drift/waiver", {
      id,
      body: { address: What, seconds: Number(Days) * 86_400, comment: Comment },
    });
    return {};
  };
  const waiverFields = [
    { ...textField("What", "An attribute, or a whole resource."), allowed: places, initial: places[0] },
    { ...textField("Days", "", "30"), allowed: DAYS },
    textField("Comment", "Why it may stay as it is."),
  ];
  return (
    <>
      {hasDrifted && mayRemedy && (
        <>
          <Action label="Revert the drift" of={names}>
            <AskForEach
              all={all}
              title="Revert the drift of"
              says="It applies the live revision again, once the provisioner’s gates are met."
              confirm="Start the revert"
              act={remedy("revert")}
            />
          </Action>
          <Action label="Accept the drift" of={names}>
            <AskForEach
              all={all}
              title="Accept the drift of"
              says="It writes what is there to the state. The next run undoes that, unless the configuration changes too."
              confirm="Accept it"
              act={remedy("accept")}
            />
          </Action>
        </>
      )}
      {places.length > 0 && mayIgnore && (
        <Action label="Ignore for a while" of={names}>
          <AskForEach
            all={all}
            title="Ignore a difference in"
            says="It counts as no drift until the time is up. An apply still undoes it."
            confirm="Ignore it"
            fields={waiverFields}
            act={waive}
          />
        </Action>
      )}
      {mayCheck && (
        <Action label="Check for drift" of={names}>
          <AskForEach
            all={all}
            title="Check for drift in"
            says="It plans the live revision, and changes nothing."
            confirm="Start the check"
            act={check}
          />
        </Action>
      )}
    </>
  );
}

export function WaiverLine({
  id,
  waiver: { address, until, by, comment },
  mayEnd,
}: {
  id: string;
  waiver: Waiver;
  mayEnd: boolean;
}) {
  return (
    <div class="badges">
      <span>
        <span class="mono">{address}</span> until <Moment at={until} />, by <Who account={by} />: {comment}
      </span>
      {mayEnd && (
        <Action label="Stop ignoring" of={address}>
          <Ask
            title={`Stop ignoring ${address}`}
            says="A drift check follows."
            confirm="Stop now"
            send={async () =>
              void (await call("delete", "/provisioners/{id}/drift/waiver", { id, query: { address } }))
            }
          />
        </Action>
      )}
    </div>
  );
}
