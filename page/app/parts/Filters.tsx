// Controls that each set one parameter of the address.
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { hrefOf, setQuery, useAddress } from "../state/address";
import { inWords } from "./words";

const AFTER_TYPING = 300;

interface TypedProps {
  name: string;
  label: string;
  placeholder?: string;
  /** Offered while typing. Any other text will do too. */
  suggestions?: string[];
}

export function Typed({ name, label, placeholder, suggestions }: TypedProps) {
  const wanted = useAddress().query[name] ?? "";
  const [text, setText] = useState(wanted);
  const timer = useRef(0);
  /** What its last keystroke put in the address. All its keystrokes are one step for Back. */
  const applied = useRef<string | null>(null);
  const listId = useId();
  useLayoutEffect(() => {
    if (wanted === applied.current) return;
    applied.current = null;
    setText(wanted);
  }, [wanted]);
  useLayoutEffect(() => () => clearTimeout(timer.current), []);

  const type = (typed: string) => {
    setText(typed);
    clearTimeout(timer.current);
    timer.current = setTimeout(() => {
      const how = applied.current === null ? "push" : "replace";
      applied.current = typed.trim();
      setQuery({ [name]: applied.current, cursor: null }, how);
    }, AFTER_TYPING);
  };
  return (
    <label>
      <span>{label}</span>
      <input
        type="search"
        name={name}
        value={text}
        placeholder={placeholder}
        list={suggestions && listId}
        autocomplete="off"
        onInput={(event) => type(event.currentTarget.value)}
      />
      {suggestions && (
        <datalist id={listId}>
          {suggestions.map((value) => (
            <option value={value} />
          ))}
        </datalist>
      )}
    </label>
  );
}

interface ChoiceProps {
  name: string;
  label: string;
  options: string[];
  show?: (value: string) => string;
}

export function Choice({ name, label, options, show = inWords }: ChoiceProps) {
  const wanted = useAddress().query[name] ?? "";
  // A filter that a link has set must show, whatever its value.
  const all = [...new Set([...options, wanted])].filter(Boolean);
  return (
    <label>
      <span>{label}</span>
      <select
        name={name}
        value={wanted}
        onChange={(event) => setQuery({ [name]: event.currentTarget.value, cursor: null }, "push")}
      >
        <option value="">any</option>
        {all.map((value) => (
          <option key={value} value={value}>
            {show(value)}
          </option>
        ))}
      </select>
    </label>
  );
}

/** `more` says that the list is not whole. */
export function Pager({
  next,
  first,
  further,
  more,
}: {
  next?: string | null;
  first: string;
  further: string;
  more: string;
}) {
  const { path, query } = useAddress();
  if (!next && !query.cursor) return null;
  return (
    <p class="pager">
      {next && <span class="quiet">{more}</span>}
      {query.cursor && <a href={hrefOf(path, { ...query, cursor: null })}>{first}</a>}
      {next && <a href={hrefOf(path, { ...query, cursor: next })}>{further}</a>}
    </p>
  );
}
