// Lays dependencies out from left to right, so that no arrow passes behind a box.
import { Graph, layout, type Point } from "@dagrejs/dagre";

export const BOX = { height: 44, letter: 7.9, padding: 12 };
const GAPS = { ranksep: 64, nodesep: 14, edgesep: 14, marginx: 2, marginy: 2 };

/** Each provisioner, with those that it depends on. */
export type Links = Map<string, string[]>;

export interface Drawing {
  width: number;
  top: number;
  height: number;
  boxWidth: number;
  /** By their top left corners. */
  boxes: (Point & { id: string })[];
  arrows: { from: string; to: string; path: string }[];
}

/** The sets that dependencies join, in the order of their first members. One that stands alone is in none. */
export function partsOf(links: Links): string[][] {
  const neighbours = new Map([...links.keys()].map((id): [string, string[]] => [id, []]));
  for (const [id, needed] of links) {
    for (const other of needed.filter((one) => links.has(one))) {
      neighbours.get(id)!.push(other);
      neighbours.get(other)!.push(id);
    }
  }
  const seen = new Set<string>();
  return [...links.keys()].flatMap((id) => {
    if (seen.has(id) || !neighbours.get(id)!.length) return [];
    // A set is walked to its end also as it grows.
    const part = new Set([id]);
    for (const member of part) neighbours.get(member)!.forEach((other) => part.add(other));
    part.forEach((member) => seen.add(member));
    return [[...part]];
  });
}

/**
 * The layout keeps a lane free for an arrow in each column that it crosses. So the arrow goes level through those, and
 * bends only in the gaps between columns. `stops` are the middles of its two boxes and of its lanes.
 */
function pathThrough(stops: Point[], boxWidth: number): string {
  const half = (Math.sign(stops.at(-1)!.x - stops[0].x) * boxWidth) / 2;
  const legs = stops.slice(1).map((to, index) => {
    const from = stops[index];
    const middle = (from.x + to.x) / 2;
    return `${index ? "L" : "M"}${from.x + half},${from.y} C${middle},${from.y} ${middle},${to.y} ${to.x - half},${to.y}`;
  });
  return legs.join(" ");
}

export function draw(ids: string[], links: Links): Drawing {
  const boxWidth = 2 * Math.ceil((Math.max(12, ...ids.map((id) => id.length)) * BOX.letter) / 2 + BOX.padding);
  const graph = new Graph().setGraph({ rankdir: "LR", ...GAPS });
  for (const id of ids) graph.setNode(id, { width: boxWidth, height: BOX.height });
  for (const id of ids) {
    for (const other of links.get(id)!.filter((one) => one !== id && graph.hasNode(one))) graph.setEdge(other, id, {});
  }
  layout(graph);

  const middleOf = (id: string): Point => graph.node(id);
  const arrows = graph.edges().map(({ v: from, w: to }) => {
    // Between its two ends, an edge has a point in each gap and in each column by turns.
    const inner: Point[] = graph.edge(from, to).points.slice(1, -1);
    const lanes = inner.filter((_, index) => index % 2 === 1);
    return { from, to, lanes, path: pathThrough([middleOf(from), ...lanes, middleOf(to)], boxWidth) };
  });
  const boxes = ids.map((id) => ({ id, x: middleOf(id).x - boxWidth / 2, y: middleOf(id).y - BOX.height / 2 }));
  // The layout's own height leaves out lanes above or below all boxes.
  const levels = [...ids.map(middleOf), ...arrows.flatMap((arrow) => arrow.lanes)]
    .map(({ y }) => y)
    .sort((one, other) => one - other);
  const top = levels[0] - BOX.height / 2 - GAPS.marginy;
  const height = levels.at(-1)! - levels[0] + BOX.height + 2 * GAPS.marginy;
  return { width: graph.graph().width ?? 0, top, height, boxWidth, boxes, arrows };
}
