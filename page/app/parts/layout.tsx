// Cards, tables and lists.
import { type ComponentChildren, Fragment } from "preact";
import { useState } from "preact/hooks";

export function Card({ title, id, children }: { title: ComponentChildren; id?: string; children: ComponentChildren }) {
  return (
    <section class="card" id={id}>
      <h2>{title}</h2>
      {children}
    </section>
  );
}

export const Loading = () => <p class="quiet pad">Loading…</p>;

export interface Row {
  key: string;
  cells: ComponentChildren[];
}

/** On a phone each row is a block, and each cell has its heading beside it. */
export function Table({ headings, rows, empty }: { headings: string[]; rows: Row[] | undefined; empty?: string }) {
  if (!rows) return <Loading />;
  if (!rows.length) return <p class="quiet pad">{empty}</p>;
  return (
    <table>
      <thead>
        <tr>
          {headings.map((heading) => (
            <th scope="col">{heading}</th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map(({ key, cells }) => (
          <tr key={key} data-key={key}>
            {cells.map((cell, index) => (
              <td>
                <div data-label={headings[index]}>{cell}</div>
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

/** Those with no content are left out. */
export function Facts({ of }: { of: Record<string, ComponentChildren> }) {
  const given = Object.entries(of).filter(([, content]) => content);
  return (
    <dl class="facts-list">
      {given.map(([name, content]) => (
        <Fragment key={name}>
          <dt>{name}</dt>
          <dd>{content}</dd>
        </Fragment>
      ))}
    </dl>
  );
}

/** Variables or inputs. */
export function Values({ of }: { of: Record<string, unknown> }) {
  return (
    <dl class="values">
      {Object.entries(of).map(([name, value]) => (
        <Fragment key={name}>
          <dt>{name}</dt>
          <dd>{JSON.stringify(value)}</dd>
        </Fragment>
      ))}
    </dl>
  );
}

interface BatchesProps<Item> {
  items: Item[];
  size?: number;
  children: (shown: Item[]) => ComponentChildren;
}

/** Draws the first batch of `items`, and a button for the next. */
export function Batches<Item>({ items, size = 200, children }: BatchesProps<Item>) {
  const [count, setCount] = useState(size);
  return (
    <>
      {children(items.slice(0, count))}
      {count < items.length && (
        <button class="more" onClick={() => setCount(count + Math.max(size, 200))}>
          Show more ({(items.length - count).toLocaleString()} left)
        </button>
      )}
    </>
  );
}
