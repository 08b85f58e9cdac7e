// A run's steps. Those of a run of many stages are folded by stage.
import { useState } from "preact/hooks";
import type { StepView } from "../api/schema";
import { Batches, Card } from "../parts/layout";
import { Badge, Prose } from "../parts/text";
import { duration, inWords, matcher } from "../parts/words";
import type { Show } from "./show";
import { nameOf, type RunIndex } from "./subjects";

const MOST_UNFOLDED = 3;

function Step({ step, show }: { step: StepView; show: Show }) {
  const { started_at, ended_at, note } = step;
  const seconds = started_at && ended_at ? (Date.parse(ended_at) - Date.parse(started_at)) / 1000 : 0;
  return (
    <li class={step.status}>
      <div>
        <b>
          <span class="quiet">{step.stage} / </span>
          {step.id}
        </b>
        <span class="quiet">
          {inWords(step.status)}
          {seconds >= 0.5 && ` · ${duration(seconds)}`}
          {note && [" · ", <Prose text={note} />]}
        </span>
      </div>
      {step.has_log && (
        <button class="chip" aria-label={`Log of ${nameOf(step)}`} onClick={() => show.log(nameOf(step))}>
          Log
        </button>
      )}
    </li>
  );
}

function Timeline({ steps, show }: { steps: StepView[]; show: Show }) {
  return (
    <ol class="timeline">
      {steps.map((step) => (
        <Step key={nameOf(step)} step={step} show={show} />
      ))}
    </ol>
  );
}

function Stage({ steps, result, show }: { steps: StepView[]; result?: string | null; show: Show }) {
  const [isOpen, setOpen] = useState(false);
  return (
    <details class="stage" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary class="head">
        <span>{steps[0].stage}</span>
        {result && <Badge of={result} />}
      </summary>
      {isOpen && <Timeline steps={steps} show={show} />}
    </details>
  );
}

export function Steps({ index, search, show }: { index: RunIndex; search: string; show: Show }) {
  if (index.stepsByStage.size <= MOST_UNFOLDED) {
    return (
      <Card title="Steps">
        <Timeline steps={index.run.steps} show={show} />
      </Card>
    );
  }
  const matches = matcher(search);
  const all = [...index.stepsByStage];
  const named = all.filter(([stage]) => matches(`${stage} ${index.results.get(stage) ?? ""}`));
  const stages = named.length ? named : all;
  return (
    <Card title={stages.length < all.length ? `Stages: ${stages.length} of ${all.length} fit the search` : "Stages"}>
      <Batches items={stages} size={15}>
        {(shown) =>
          shown.map(([stage, steps]) => (
            <Stage key={stage} steps={steps} result={index.results.get(stage)} show={show} />
          ))
        }
      </Batches>
    </Card>
  );
}
