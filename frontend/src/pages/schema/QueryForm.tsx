import { useMutation } from "@tanstack/react-query";
import { Plus, X } from "lucide-react";
import { useId, useState } from "react";
import { type Api, api, cache, call, INLINE } from "../../api/client";
import { Button, IconButton } from "../../ui/Buttons";
import { Field, Picker } from "../../ui/Fields";
import { FormDialog } from "../../ui/Overlays";
import { Problem } from "../../ui/States";

type Parameter = Api["Parameter"];

export const ALL = "/api/v1/databases/{database}/verified-queries";
export const ONE = "/api/v1/databases/{database}/verified-queries/{id}";
const TYPES: Parameter["type"][] = ["text", "integer", "bigint", "numeric", "boolean", "date", "timestamptz"];
const NAME = { pattern: "[a-z][a-z0-9_]*", title: "Small letters, digits and _" };

type Props = { database: string; query?: Api["VerifiedQuery"]; onClose: () => void };

export function QueryForm({ database, query, onClose }: Props) {
  const sqlId = useId();
  const [parameters, setParameters] = useState(query?.parameters ?? []);
  const save = useMutation({
    mutationFn: (body: Api["QueryDraft"]) =>
      call(
        query
          ? api.PUT(ONE, { params: { path: { database, id: query.id } }, body })
          : api.POST(ALL, { params: { path: { database } }, body }),
      ),
    onSuccess: () => cache.invalidateQueries({ queryKey: ["verified", database] }).then(onClose),
    ...INLINE,
  });
  function submit(field: (name: string) => string) {
    const published = { toolName: field("toolName"), description: field("description") };
    if (!save.isPending) save.mutate({ question: field("question"), sql: field("sql"), parameters, ...published });
  }
  return (
    <FormDialog title={query ? "Edit the verified query" : "Verify a query"} onClose={onClose} onSave={submit}>
      <div className="query-form stack">
        <Field label="Question" name="question" required maxLength={500} defaultValue={query?.question} />
        <div className="field">
          <label htmlFor={sqlId}>SQL</label>
          <textarea id={sqlId} name="sql" rows={5} required spellCheck={false} defaultValue={query?.sql} />
          <small>One SELECT, with $1, $2… where its parameters go.</small>
        </div>
        {parameters.map((parameter, index) => (
          <ParameterFields
            key={index}
            place={`$${index + 1}`}
            parameter={parameter}
            onChange={(...changed) => setParameters(parameters.flatMap((one, at) => (at === index ? changed : one)))}
          />
        ))}
        <div className="row">
          <Button
            icon={Plus}
            className="small"
            onClick={() => setParameters([...parameters, { name: "", type: "text", example: "" }])}
          >
            Add a parameter
          </Button>
        </div>
        <div className="row wrap">
          <Field
            label="Tool name"
            hint="Optional. Publishes it as a tool."
            name="toolName"
            maxLength={64}
            defaultValue={query?.toolName}
            {...NAME}
          />
          <Field
            label="Tool description"
            hint="Tells a model when to use it."
            name="description"
            maxLength={500}
            defaultValue={query?.description}
          />
        </div>
      </div>
      <Problem>{save.error?.message}</Problem>
    </FormDialog>
  );
}

/** `onChange` with nothing removes it. */
type Editing = { place: string; parameter: Parameter; onChange: (...changed: Parameter[]) => void };

function ParameterFields({ place, parameter, onChange }: Editing) {
  const bound = (key: "name" | "example" | "description") => ({
    value: parameter[key] ?? "",
    onChange: ({ target }: { target: HTMLInputElement }) => onChange({ ...parameter, [key]: target.value }),
  });
  return (
    <fieldset className="row wrap bottom" aria-label={`Parameter ${place}`}>
      <Field label={`Name of ${place}`} required maxLength={40} {...NAME} {...bound("name")} />
      <Field label="Example" maxLength={200} {...bound("example")} />
      <Field label="Description" maxLength={200} {...bound("description")} />
      <Picker
        label="Type"
        value={parameter.type}
        options={TYPES.map((type) => [type, type])}
        onChange={(type) => onChange({ ...parameter, type: type as Parameter["type"] })}
      />
      <IconButton icon={X} label={`Remove ${place}`} onClick={() => onChange()} />
    </fieldset>
  );
}
