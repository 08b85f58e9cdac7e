// The dependencies between provisioners, drawn from left to right and coloured by health.
import { svg } from "./dom.js";
import { inWords } from "./parts.js";

const MOST_NODES = 100;
const NODE = { height: 44, rowGap: 12, columnGap: 56, letter: 7.9, padding: 12 };

/** The groups that dependencies join, in the order of their first members. @param {Map<string, Provisioner>} known */
function groupsOf(known) {
  /** @type {Map<string, string[]>} */
  const neighbours = new Map([...known.keys()].map((id) => [id, []]));
  for (const { id, depends_on } of known.values()) {
    for (const other of depends_on.filter((one) => known.has(one))) {
      neighbours.get(id)?.push(other);
      neighbours.get(other)?.push(id);
    }
  }
  const [groups, seen] = [/** @type {string[][]} */ ([]), new Set()];
  for (const id of known.keys()) {
    if (seen.has(id) || !neighbours.get(id)?.length) continue;
    // A set is walked to its end also as it grows.
    const group = new Set([id]);
    for (const member of group) for (const other of neighbours.get(member) ?? []) group.add(other);
    for (const member of group) seen.add(member);
    groups.push([...group]);
  }
  return groups;
}

/** Each stands to the right of all that it depends on, and as near to their row as is free. @param {Provisioner[]} group @param {number} top */
function place(group, top) {
  /** @type {Map<string, {column: number, row: number}>} */
  const places = new Map();
  const ids = new Set(group.map(({ id }) => id));
  for (let [left, column] = [group, 0]; left.length; column++) {
    const ready = left.filter(({ depends_on }) => depends_on.every((id) => !ids.has(id) || places.has(id)));
    /** @param {Provisioner} one */
    const nearest = ({ depends_on }) => Math.min(...depends_on.map((id) => places.get(id)?.row ?? Infinity));
    let free = top;
    // Those in a circle share the last column.
    for (const one of (ready.length ? ready : left).toSorted((a, b) => nearest(a) - nearest(b) || a.id.localeCompare(b.id))) {
      const row = Math.max(free, Number.isFinite(nearest(one)) ? nearest(one) : top);
      places.set(one.id, { column, row });
      free = row + 1;
    }
    left = left.filter(({ id }) => !places.has(id));
  }
  return places;
}

/** The first groups, as many as fit. @param {Map<string, Provisioner>} known */
export function graphOf(known) {
  /** @type {ReturnType<typeof place>} */
  const places = new Map();
  let [rows, leftOut] = [0, 0];
  for (const group of groupsOf(known)) {
    const fitting = group.slice(0, MOST_NODES - places.size).flatMap((id) => known.get(id) ?? []);
    leftOut += group.length - fitting.length;
    for (const [id, at] of place(fitting, rows)) places.set(id, at);
    rows = Math.max(0, ...[...places.values()].map(({ row }) => row + 1));
  }
  const nodes = [...known.values()].filter(({ id }) => places.has(id));
  const width = Math.ceil(Math.max(12, ...nodes.map(({ id }) => id.length)) * NODE.letter) + 2 * NODE.padding;
  /** @param {string} id */
  const corner = (id) => {
    const { column, row } = places.get(id) ?? { column: 0, row: 0 };
    return { x: 2 + column * (width + NODE.columnGap), y: 2 + row * (NODE.height + NODE.rowGap) };
  };
  const edges = nodes.flatMap(({ id, depends_on }) =>
    depends_on.filter((other) => places.has(other)).map((other) => {
      const [from, to, half] = [corner(other), corner(id), NODE.height / 2];
      const bend = NODE.columnGap / 2;
      const curve = `M${from.x + width},${from.y + half} C${from.x + width + bend},${from.y + half} ${to.x - bend},${to.y + half} ${to.x},${to.y + half}`;
      return svg("path", { d: `${curve} m-6,-4 l6,4 l-6,4`, "data-key": `${other} ${id}` });
    }));
  const boxes = nodes.map(({ id, health, depends_on }) => {
    const { x, y } = corner(id);
    const label = `${id} ${inWords(health.status)}${depends_on.length ? `, depends on ${depends_on.join(", ")}` : ""}`;
    return svg(
      "a",
      { href: `#/provisioners/${id}`, class: `node ${health.status}`, "aria-label": label, "data-key": id },
      svg("rect", { x: `${x}`, y: `${y}`, width: `${width}`, height: `${NODE.height}`, rx: "8" }),
      svg("text", { x: `${x + NODE.padding}`, y: `${y + 19}` }, id),
      svg("text", { x: `${x + NODE.padding}`, y: `${y + 35}`, class: "status" }, inWords(health.status)),
    );
  });
  const size = { width: `${Math.max(0, ...nodes.map(({ id }) => corner(id).x)) + width + 2}`, height: `${rows * (NODE.height + NODE.rowGap)}` };
  return { drawing: nodes.length > 0 && svg("svg", { ...size, role: "group", "aria-label": "Dependencies" }, edges, boxes), leftOut };
}
