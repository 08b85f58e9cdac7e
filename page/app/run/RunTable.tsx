import type { RunLine } from "../api/schema";
import { Table } from "../parts/layout";
import { Badge, Moment, RunLink, Who } from "../parts/text";

export const ResultBadge = ({ run }: { run: RunLine }) => <Badge of={run.drift ?? run.status}>{run.result}</Badge>;

export function RunTable({ runs, empty }: { runs: RunLine[] | undefined; empty: string }) {
  const rows = runs?.map((run) => ({
    key: run.id,
    cells: [
      <RunLink id={run.id} />,
      run.pipeline,
      run.title,
      <ResultBadge run={run} />,
      <Moment at={run.created_at} />,
      <Who account={run.starter} person={run.person} />,
    ],
  }));
  return <Table headings={["Run", "Pipeline", "What", "Result", "Started", "By"]} rows={rows} empty={empty} />;
}
