// What can be started from the page asks first.
import { type ComponentChildren, createContext } from "preact";
import { useContext, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { random } from "../api/session";
import { address } from "../state/address";
import { forgetDraft, readDraft, type Texts, writeDraft } from "../state/drafts";
import { refreshNow, useTrouble } from "../state/loading";
import { Fields, type Form, type FormField, Outcome, useForm } from "./form";
import { Problem } from "./Problem";

/** One dialog is open at a time. These drafts say which, and what has been typed in it. */
const OPEN = "open dialog";
const TYPED = "dialog";

const Closing = createContext(() => {});

interface ActionProps {
  label: string;
  /** What it acts on, if the screen has several with this label. */
  of?: string;
  /** A `Dialog`, or what draws one. */
  children: ComponentChildren;
}

/** A button, with the dialog that it opens. After a new sign-in the dialog is open again, as it was left. */
export function Action({ label, of, children }: ActionProps) {
  const name = useMemo(() => JSON.stringify([address().path, label, of]), [label, of]);
  const [opened, setOpened] = useState(readDraft<string>(OPEN));
  const forget = () => {
    if (readDraft(OPEN) !== name) return;
    forgetDraft(OPEN);
    forgetDraft(TYPED);
  };
  useLayoutEffect(() => forget, [name]);
  const open = () => {
    forgetDraft(TYPED);
    writeDraft(OPEN, name);
    setOpened(name);
  };
  const close = () => {
    forget();
    setOpened(undefined);
  };
  return (
    <>
      <button key={name} onClick={open} aria-label={of && `${label} ${of}`}>
        {label}
      </button>
      {opened === name && <Closing.Provider value={close}>{children}</Closing.Provider>}
    </>
  );
}

export function useDialogForm(fields: FormField[] = []): Form {
  return useForm(TYPED, fields);
}

interface DialogProps {
  title: string;
  says: ComponentChildren;
  /** The label of the button. With none, there is nothing to confirm yet. */
  confirm?: string | false;
  form: Form;
  /** `key` is the same for every try. If it gives a run, that is shown next. */
  send(given: Texts, key: string): Promise<{ run?: string } | void>;
  children?: ComponentChildren;
}

export function Dialog({ title, says, confirm, form, send, children }: DialogProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  const close = useContext(Closing);
  const key = useMemo(random, []);
  // The one at the top of the screen is out of reach, and closing the dialog for it would lose what is typed.
  const trouble = useTrouble();
  useLayoutEffect(() => dialog.current?.showModal(), []);

  const submit = (event: Event) => {
    event.preventDefault();
    if (!confirm) return;
    void form.submit(async (given) => {
      const next = await send(given, key);
      dialog.current?.close();
      if (next?.run) location.hash = `#/runs/${next.run}`;
      else refreshNow();
    });
  };
  return (
    <dialog ref={dialog} aria-labelledby="asks" onClose={close}>
      <form onSubmit={submit} novalidate>
        <h2 id="asks">{title}</h2>
        <p>{says}</p>
        {children}
        <Fields form={form} />
        <Outcome form={form} />
        {trouble && !form.trouble && <Problem trouble={trouble} />}
        <div class="buttons">
          <button type="button" onClick={() => dialog.current?.close()}>
            Back
          </button>
          <button class="primary" disabled={!confirm}>
            {confirm || "Loading…"}
          </button>
        </div>
      </form>
    </dialog>
  );
}

/** A dialog that needs to know nothing of what is typed until it is sent. */
export function Ask({ fields, ...rest }: Omit<DialogProps, "form"> & { fields?: FormField[] }) {
  return <Dialog form={useDialogForm(fields)} {...rest} />;
}

export const showRun = ({ id }: { id: string }) => ({ run: id });
