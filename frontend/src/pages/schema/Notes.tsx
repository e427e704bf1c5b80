import { useMutation, useQuery } from "@tanstack/react-query";
import { Pencil, Plus, StickyNote, Trash2 } from "lucide-react";
import { useState } from "react";
import { type Api, api, cache, call, INLINE } from "../../api/client";
import { Button, IconButton } from "../../ui/Buttons";
import { day } from "../../ui/format";
import { Confirm, FormDialog } from "../../ui/Overlays";
import { Empty, Loaded, Problem } from "../../ui/States";

type Note = Api["Note"];
type Place = { database: string; table?: string; column?: string };

const ALL = "/api/v1/databases/{database}/notes";
const ONE = "/api/v1/databases/{database}/notes/{id}";

const named = ({ database, table, column }: Place) => [table, column].filter(Boolean).join(".") || database;
const reload = (database: string) => cache.invalidateQueries({ queryKey: ["notes", database] });

export const useNotes = (database: string) =>
  useQuery({ queryKey: ["notes", database], queryFn: () => call(api.GET(ALL, { params: { path: { database } } })) });

/** Every note of a database, those on the database itself first. */
export function AllNotes({ database }: { database: string }) {
  return (
    <Loaded query={useNotes(database)}>
      {({ notes, mayCurate }) => (
        <>
          <div className="row wrap between">
            <p className="hint">Models read these with the schema. Notes on a table are added under Tables.</p>
            {mayCurate && <AddNote database={database} />}
          </div>
          {!notes.length && <Empty icon={StickyNote} title="No notes yet" />}
          {[...notes]
            .sort((one, other) => one.table.localeCompare(other.table))
            .map((note) => (
              <Written key={note.id} {...{ database, note, mayCurate }} placed />
            ))}
        </>
      )}
    </Loaded>
  );
}

type Shown = { notes: Note[]; mayCurate: boolean };

export function NotesOn({ notes, mayCurate, ...place }: Place & Shown) {
  return notes
    .filter(({ table, column }) => table === place.table && column === (place.column ?? ""))
    .map((note) => <Written key={note.id} database={place.database} {...{ note, mayCurate }} />);
}

export function AddNote(place: Place) {
  const [open, setOpen] = useState(false);
  return (
    <>
      {place.column ? (
        <IconButton icon={Plus} label={`Add a note on ${place.column}`} onClick={() => setOpen(true)} />
      ) : (
        <Button icon={Plus} onClick={() => setOpen(true)}>
          Add a note
        </Button>
      )}
      {open && <Form {...place} onClose={() => setOpen(false)} />}
    </>
  );
}

type One = { database: string; note: Note; mayCurate: boolean; placed?: boolean };

function Written({ database, note, mayCurate, placed }: One) {
  const [doing, setDoing] = useState<"editing" | "deleting">();
  const close = () => setDoing(undefined);
  const remove = useMutation({
    mutationFn: () => call(api.DELETE(ONE, { params: { path: { database, id: note.id } } })),
    onSettled: () => reload(database),
  });
  return (
    <div className="note row">
      <div className="grow">
        <p className="plain" dir="auto">
          {note.text}
        </p>
        <small>
          {placed && `On ${named({ database, ...note })} · `}
          {note.author} · {day(note.writtenAt)}
        </small>
      </div>
      {mayCurate && <IconButton icon={Pencil} label="Edit the note" onClick={() => setDoing("editing")} />}
      {mayCurate && <IconButton icon={Trash2} label="Delete the note" onClick={() => setDoing("deleting")} />}
      {doing === "editing" && <Form database={database} {...note} onClose={close} />}
      {doing === "deleting" && (
        <Confirm title="Delete this note?" action="Delete" onConfirm={remove.mutate} onClose={close}>
          Models will no longer read it.
        </Confirm>
      )}
    </div>
  );
}

function Form({ id, text, onClose, ...place }: Place & Partial<Note> & { onClose: () => void }) {
  const { database, table, column } = place;
  const save = useMutation({
    mutationFn: (body: Api["NoteDraft"]) =>
      call(
        id
          ? api.PUT(ONE, { params: { path: { database, id } }, body })
          : api.POST(ALL, { params: { path: { database } }, body }),
      ),
    onSuccess: () => reload(database).then(onClose),
    ...INLINE,
  });
  return (
    <FormDialog
      title={`A note on ${named(place)}`}
      onClose={onClose}
      onSave={(field) => save.isPending || save.mutate({ table, column, text: field("text") })}
    >
      <textarea name="text" aria-label="Note" rows={4} required maxLength={1000} defaultValue={text} />
      <p className="hint">Say what a newcomer would get wrong, such as what “net revenue” means. Keep it short.</p>
      <Problem>{save.error?.message}</Problem>
    </FormDialog>
  );
}
