// What the run's screen shows: one subject, and at most one log.
import { useRef, useState } from "preact/hooks";
import type { StepView } from "../api/schema";
import { setQuery, useAddress } from "../state/address";
import { stepThatMatters } from "./Log";
import { type Entry, entryWith, mayFollow, nameOf, type RunIndex, type Subject } from "./subjects";

/** Each takes a name, `STAGE/STEP`. */
export interface Show {
  plan(key: string): void;
  log(key: string): void;
}

export interface Shown {
  /** The plan or the gate that was chosen. */
  key: string;
  /** As it was when it was chosen. */
  subject: Subject;
  /** The entry that has that plan now. */
  fresh?: Entry;
}

/**
 * The first entry, until the reader chooses another. Whatever the run goes on to do, what is on the screen stays until they
 * do: a plan that arrives later, or is made again, never takes the place of the one that is being read.
 */
export function useShownSubject(
  index: RunIndex,
  entries: Entry[],
): { shown?: Shown; choices: number; choose(key: string): void } {
  const wanted = useAddress().query.plan;
  const [choices, setChoices] = useState(0);
  const pin = useRef<{ for: string; key: string; subject: Subject } | undefined>(undefined);

  const choice = `${choices} ${wanted}`;
  // A plan with no changes that nobody chose may give way, to one that nobody will be asked about.
  const isIdle =
    !choices &&
    !wanted &&
    pin.current?.subject.plans.every((plan) => !plan.has_changes) &&
    !entries.some((entry) => entry.question);
  const givesWay = isIdle && entries[0]?.subject.plans.every((plan) => plan.has_changes && !index.isOpen(plan));
  if (pin.current?.for !== choice || givesWay) {
    const named = entryWith(entries, wanted);
    const entry = named ?? entries[0];
    pin.current = entry && { for: choice, key: named ? wanted! : entry.key, subject: entry.subject };
  }
  const fresh = entryWith(entries, pin.current?.key);
  if (pin.current && fresh && mayFollow(index, pin.current.subject, fresh.subject)) pin.current.subject = fresh.subject;

  const choose = (key: string) => {
    setQuery({ plan: key }, "replace");
    setChoices(choices + 1);
  };
  return { shown: pin.current && { ...pin.current, fresh }, choices, choose };
}

interface ShownLog {
  step?: StepView;
  /** The log is brought into view each time that this changes to a number above 0. */
  reveals: number;
  /** With no name, closes it. */
  choose(name: string | null): void;
  /** Whoever has begun to use a log keeps it. */
  keep(): void;
}

/** The log that was asked for. Until one is, it is the one that matters now, and none while a plan asks to be read. */
export function useShownLog({ run, stepsByStage }: RunIndex, isAsking: boolean): ShownLog {
  const [chosen, setChosen] = useState<{ name: string | null; reveals: number }>();
  const automatic = useRef<StepView | undefined>(undefined);
  automatic.current = isAsking ? undefined : stepThatMatters(run, automatic.current && nameOf(automatic.current));
  const step = chosen ? run.steps.find((one) => nameOf(one) === chosen.name) : automatic.current;
  // With many stages at work the log changes often, and must not pull the screen about.
  const reveals = chosen?.reveals ?? Number(step?.status === "failed" || stepsByStage.size === 1);
  return {
    step,
    reveals,
    choose: (name) => setChosen({ name, reveals: reveals + 1 }),
    keep: () => chosen || setChosen({ name: nameOf(step!), reveals }),
  };
}
