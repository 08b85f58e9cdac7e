// One step's whole log.
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import type { RunView, StepView } from "../api/schema";
import { Batches } from "../parts/layout";
import { Badge } from "../parts/text";
import { matcher, plural } from "../parts/words";
import { useLoad } from "../state/loading";
import { nameOf } from "./subjects";
import { BLOCK_LINES, type RunTexts } from "./texts";

const changesThings = (step: StepView) => step.kind === "apply" || step.kind === "destroy";

/** The step whose log matters most now. Of several that matter alike it keeps to `open`, the name of the one that shows. */
export function stepThatMatters(run: RunView, open: string | undefined): StepView | undefined {
  const withLogs = run.steps.filter((step) => step.has_log);
  const running = withLogs.filter((step) => step.status === "running");
  // A stage that is still at work is trying again, or rolling back.
  const busy = new Set(running.map((step) => step.stage));
  const failed = withLogs.filter(
    (step) => step.status === "failed" && !busy.has(step.stage) && run.status !== "succeeded",
  );
  const blamed = failed.filter((step) => step.error && run.error?.message.includes(step.error.message));
  const kept = withLogs.filter((step) => nameOf(step) === open);
  const best =
    [blamed.slice(-1), failed.slice(-1), running.filter(changesThings), running, kept].find((steps) => steps.length) ??
    [];
  return best.find((step) => nameOf(step) === open) ?? best[0];
}

function Block({ text }: { text: string }) {
  return useMemo(() => <pre class={text.split("\n").length > BLOCK_LINES ? "block" : undefined}>{text}</pre>, [text]);
}

/** It stays at its end as it grows, unless it has been scrolled away from there. */
function Whole({ name, blocks }: { name: string; blocks: string[] }) {
  const box = useRef<HTMLDivElement>(null);
  const follows = useRef(true);
  useLayoutEffect(() => {
    if (follows.current) box.current!.scrollTop = box.current!.scrollHeight;
  }, [blocks]);
  const note = () => {
    const { scrollTop, clientHeight, scrollHeight } = box.current!;
    follows.current = scrollTop + clientHeight >= scrollHeight - 8;
  };
  return (
    <div ref={box} class="log" tabindex={0} role="region" aria-label={`Log of ${name}`} onScroll={note}>
      {blocks.map((text) => (
        <Block text={text} />
      ))}
    </div>
  );
}

interface LogProps {
  step: StepView;
  texts: RunTexts;
  search: string;
  reveals: number;
  onUse(): void;
  close(): void;
}

export function LogCard({ step, texts, search, reveals, onUse, close }: LogProps) {
  const name = nameOf(step);
  const card = useRef<HTMLElement>(null);
  const log = useLoad(
    `${name} ${step.ended_at}`,
    () => texts.log(step),
    () => (step.ended_at ? null : 1500),
  ).data;
  const { lines = [], blocks = [] } = log ?? {};
  const found = useMemo(() => {
    const matches = matcher(search);
    return search ? lines.flatMap((text, index) => (matches(text) ? [{ text, number: index + 1 }] : [])) : null;
  }, [log, search]);
  useLayoutEffect(() => {
    if (reveals) card.current?.scrollIntoView({ block: "nearest" });
  }, [reveals, Boolean(log)]);

  return (
    <section ref={card} class="card log-card" onWheel={onUse} onFocusIn={onUse}>
      <h2>
        Log of {name} <Badge of={step.status} />
        <span class="quiet count">
          {found && `${found.length.toLocaleString()} of `}
          {log && plural(lines.length, "line")}
        </span>
        <button class="chip" onClick={close}>
          Close the log
        </button>
      </h2>
      {found ? (
        <div class="log" tabindex={0} role="region" aria-label="Lines found">
          <Batches key={search} items={found}>
            {(shown) =>
              shown.map(({ text, number }) => (
                <pre key={number}>
                  <span class="number">{number} </span>
                  {text}
                </pre>
              ))
            }
          </Batches>
        </div>
      ) : (
        <Whole name={name} blocks={blocks} />
      )}
    </section>
  );
}
