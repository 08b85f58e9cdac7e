import { list } from "../api/client";
import { useLoad } from "../state/loading";

/** For a filter to offer. */
export function usePipelineNames(): string[] {
  const pipelines = useLoad("pipelines", () => list("/pipelines", {}, 2000)).data;
  return pipelines?.items.map((pipeline) => pipeline.name) ?? [];
}
