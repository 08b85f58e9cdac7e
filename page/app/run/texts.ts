// A run's summaries and logs. Each is read once, whether it is shown or searched.
import { call } from "../api/client";
import type { PlanView, StepView, Summary, SummaryPage } from "../api/schema";
import { type Section, sectionsOf } from "../plan/sections";
import { nameOf } from "./subjects";

/** The browser lays out a block only while it is near the screen. */
export const BLOCK_LINES = 500;
/** Any other control sequence is shown, as escapes. */
// oxlint-disable-next-line no-control-regex
const COLOURS = /\u001b\[[0-9;]*m/g;

export interface Reading {
  summary: Summary;
  sections: Section[];
}

export interface Log {
  lines: string[];
  /** The same, joined a few hundred at a time. */
  blocks: string[];
}

/** A summary gains what became of each change once the plan is applied in part. */
export const versionOf = (plan: PlanView) => `${nameOf(plan)} ${plan.digest} ${plan.outcome === "partly_applied"}`;

async function readSummary(run: string, plan: PlanView): Promise<Reading> {
  const pages: SummaryPage[] = [];
  for (let cursor: string | null | undefined = "0"; cursor; cursor = pages.at(-1)?.next) {
    const { stage, step } = plan;
    pages.push(
      await call("get", "/runs/{run}/stages/{stage}/steps/{step}/plan", { run, stage, step, query: { cursor } }),
    );
  }
  const lists = [...new Set(pages.flatMap(Object.keys))].filter((name) => name !== "next") as (keyof Summary)[];
  const joined = lists.map((name) => [name, pages.flatMap((page): unknown[] => page[name] ?? [])]);
  const summary: Summary = Object.fromEntries(joined);
  return { summary, sections: sectionsOf(plan, summary) };
}

class LogReader {
  #log: Log = { lines: [], blocks: [] };
  #cursor: string | null | undefined;
  /** When the step ended, if its log has been read since. */
  #wholeAt: string | null | undefined;
  #reading: Promise<unknown> = Promise.resolve();

  /** Reads on from where the call before has come to. */
  read(run: string, step: StepView): Promise<Log> {
    const readOn = () => this.#readOn(run, step);
    const log = this.#reading.then(readOn, readOn);
    this.#reading = log;
    return log;
  }

  async #readOn(run: string, { stage, id, ended_at }: StepView): Promise<Log> {
    for (let more = !ended_at || ended_at !== this.#wholeAt; more;) {
      const query = { cursor: this.#cursor };
      const page = await call("get", "/runs/{run}/stages/{stage}/steps/{step}/log", { run, stage, step: id, query });
      if (page.text) this.#add(page.text.replace(COLOURS, "").replace(/\n$/, "").split("\n"));
      this.#cursor = page.cursor;
      more = page.more;
    }
    this.#wholeAt = ended_at;
    return this.#log;
  }

  #add(lines: string[]): void {
    const blocks = [...this.#log.blocks];
    for (let start = 0; start < lines.length; start += BLOCK_LINES) {
      blocks.push(`${lines.slice(start, start + BLOCK_LINES).join("\n")}\n`);
    }
    this.#log = { lines: this.#log.lines.concat(lines), blocks };
  }
}

export class RunTexts {
  readonly #run: string;
  readonly #summaries = new Map<string, Promise<Reading>>();
  readonly #logs = new Map<string, LogReader>();

  constructor(run: string) {
    this.#run = run;
  }

  summary(plan: PlanView): Promise<Reading> {
    const version = versionOf(plan);
    if (!this.#summaries.has(version)) {
      const reading = readSummary(this.#run, plan);
      reading.catch(() => this.#summaries.delete(version));
      this.#summaries.set(version, reading);
    }
    return this.#summaries.get(version)!;
  }

  log(step: StepView): Promise<Log> {
    if (!this.#logs.has(nameOf(step))) this.#logs.set(nameOf(step), new LogReader());
    return this.#logs.get(nameOf(step))!.read(this.#run, step);
  }
}
