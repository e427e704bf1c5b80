import { useMutation } from "@tanstack/react-query";
import { ArrowRight, CircleCheck, Lock } from "lucide-react";
import { type ReactNode, useState } from "react";
import { Link } from "wouter";
import { type Api, api, cache, call, INLINE } from "../api/client";
import { useDatabase, useDatabases, useModel, useModels, useReadiness } from "../api/resources";
import { ModelProgress } from "../chat/ModelProgress";
import { PageHeader, useUser } from "../shell/Shell";
import { Button } from "../ui/Buttons";
import { Field, submitted } from "../ui/Fields";
import { Empty, Problem } from "../ui/States";

type Kind = Api["ModelChoice"]["kind"];

const KINDS: Record<Kind, string> = {
  anthropic: "Anthropic",
  openai: "OpenAI or compatible",
  gemini: "Gemini",
  ollama: "Ollama",
  local: "Built-in",
};

export default function Setup() {
  const databases = useDatabases().data?.databases ?? [];
  const model = useModels().data?.find((one) => one.isDefault);
  const status = useReadiness().data?.status;
  const { isAdmin } = useUser();
  return (
    <>
      <PageHeader title="Set up" />
      {isAdmin ? (
        <div className="scroller">
          <ol className="column line setup">
            <Stage
              title="Connect a database"
              done={databases.length > 0 && `Connected: ${databases.map(({ name }) => name).join(", ")}`}
            >
              <DatabaseForm hasDemo={databases.some(({ name }) => name === "demo")} />
            </Stage>
            <Stage
              title="Choose a model"
              done={status === "ready" && model && `${model.name} is the default, and is ready`}
            >
              {status === "waiting" && <ModelProgress />}
              <ModelForm />
            </Stage>
            <Stage title="Ask">
              <p className="hint">
                Add people, groups and budgets in the <a href="/admin/">admin</a>, which also has Amazon Bedrock and
                every option of a connection.
              </p>
              <div>
                <Link href="/" className="button primary">
                  Start a chat <ArrowRight />
                </Link>
              </div>
            </Stage>
          </ol>
        </div>
      ) : (
        <Empty icon={Lock} title="Only an administrator can set Trunkline up" />
      )}
    </>
  );
}

function Stage({ title, done, children }: { title: string; done?: string | false; children: ReactNode }) {
  return (
    <li className="stack" data-state={done ? "evidence" : undefined}>
      <h2>{title}</h2>
      {done && (
        <div className="notice good" role="status">
          <CircleCheck /> <p>{done}.</p>
        </div>
      )}
      {children}
    </li>
  );
}

function useStep<T>(take: (given: T) => Promise<unknown>) {
  return useMutation({ mutationFn: take, onSuccess: () => cache.invalidateQueries(), ...INLINE });
}

function DatabaseForm({ hasDemo }: { hasDemo: boolean }) {
  const [, pick] = useDatabase();
  const add = useStep(async (body?: Api["NewDatabase"]) => {
    await call(body ? api.POST("/api/v1/setup/database", { body }) : api.POST("/api/v1/setup/demo"));
    pick(body?.name ?? "demo");
  });
  const submit = submitted((field, form) =>
    add.mutate(
      { name: field("name").trim(), url: field("url"), forEveryone: !!field("everyone") },
      { onSuccess: () => form.reset() },
    ),
  );
  return (
    <form className="stack" onSubmit={submit}>
      <Field label="Name" name="name" placeholder="sales" maxLength={63} autoComplete="off" required />
      <Field
        label="Connection URL"
        name="url"
        placeholder="postgresql://reader:password@host:5432/sales"
        autoComplete="off"
        spellCheck={false}
        required
        hint="Trunkline only reads through it, and stores the password encrypted."
      />
      <label className="check">
        <input type="checkbox" name="everyone" /> Let every member query it, and not only admins
      </label>
      <Problem>{add.error?.message}</Problem>
      <div className="row wrap">
        <Button type="submit" className="primary" disabled={add.isPending}>
          {add.isPending && add.variables ? "Connecting…" : "Test and connect"}
        </Button>
        {!hasDemo && (
          <Button disabled={add.isPending} onClick={() => add.mutate(undefined)}>
            {add.isPending && !add.variables ? "Adding the demo…" : "Add the demo instead"}
          </Button>
        )}
      </div>
    </form>
  );
}

function ModelForm() {
  const [kind, setKind] = useState<Kind>("anthropic");
  const [, pick] = useModel();
  const choose = useStep(async (body: Api["ModelChoice"]) => {
    await call(api.POST("/api/v1/setup/model", { body }));
    pick("");
  });
  const submit = submitted((field, form) =>
    choose.mutate(
      { kind, key: field("key"), model: field("model"), baseUrl: field("url") },
      { onSuccess: () => form.querySelector<HTMLInputElement>("[name=key]")?.setRangeText("", 0, 2000) },
    ),
  );
  return (
    <form className="stack" onSubmit={submit}>
      <fieldset className="options">
        <legend className="unseen">Provider</legend>
        {Object.entries(KINDS).map(([one, name]) => (
          <label key={one}>
            <input type="radio" name="kind" checked={kind === one} onChange={() => setKind(one as Kind)} /> {name}
          </label>
        ))}
      </fieldset>
      {kind === "local" ? (
        <p className="hint">
          It needs no key and keeps every row on this server, but is small and slow, and downloads up to 6 GB once.
        </p>
      ) : (
        <div className="stack" key={kind}>
          {kind !== "ollama" && (
            <Field
              label="API key"
              name="key"
              type="password"
              autoComplete="off"
              hint="Questions, the schema and the rows of results are sent to this provider."
            />
          )}
          <div className="row wrap">
            <Field label="Model" name="model" placeholder="The provider's usual one" autoComplete="off" />
            <Field
              label="Base URL"
              name="url"
              type="url"
              placeholder={kind === "ollama" ? "http://127.0.0.1:11434" : "The provider's own"}
              autoComplete="off"
            />
          </div>
        </div>
      )}
      <Problem>{choose.error?.message}</Problem>
      <div>
        <Button type="submit" disabled={choose.isPending}>
          {choose.isPending ? "Testing…" : kind === "local" ? "Use the built-in model" : "Test and use it"}
        </Button>
      </div>
    </form>
  );
}
