import { ChevronDown, Database, type LucideIcon, Search } from "lucide-react";
import { type ComponentProps, type FormEvent, type ReactNode, useEffect, useId, useState } from "react";
import { useDatabases } from "../api/resources";

export function Field({ label, hint, ...input }: ComponentProps<"input"> & { label: string; hint?: ReactNode }) {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      <input id={id} aria-describedby={hint ? `${id}-hint` : undefined} {...input} />
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

type Choosing = {
  label: string;
  icon?: LucideIcon;
  value: string;
  options: (readonly [value: string, text: string])[];
  onChange: (value: string) => void;
};

/** With an icon, the icon stands in for the label. */
export function Picker({ label, icon: Icon, value, options, onChange }: Choosing) {
  return (
    <label className="picker" title={label}>
      {Icon ? <Icon /> : <span>{label}</span>}
      <select aria-label={label} value={value} onChange={(event) => onChange(event.target.value)}>
        {options.map(([one, text]) => (
          <option key={one} value={one}>
            {text}
          </option>
        ))}
      </select>
      <ChevronDown className="arrow" />
    </label>
  );
}

export function DatabasePicker({ value, onChange }: Pick<Choosing, "value" | "onChange">) {
  const names = useDatabases().data?.databases.map(({ name }) => name) ?? [];
  const options = [...new Set([...names, value])].filter(Boolean).map((name) => [name, name] as const);
  return options.length ? <Picker label="Database" icon={Database} {...{ value, options, onChange }} /> : null;
}

export function SearchBox({ label, value, onChange }: Pick<Choosing, "label" | "value" | "onChange">) {
  return (
    <label className="search">
      <Search />
      <input
        type="search"
        aria-label={label}
        placeholder={label}
        maxLength={500}
        value={value}
        onChange={(event) => onChange(event.target.value)}
      />
    </label>
  );
}

/** A form's handler, given a reader of its fields by name. */
export function submitted(handle: (field: (name: string) => string, form: HTMLFormElement) => void) {
  return (event: FormEvent<HTMLFormElement>) => {
    event.preventDefault();
    const data = new FormData(event.currentTarget);
    handle((name) => String(data.get(name) ?? ""), event.currentTarget);
  };
}

export function useSettled<T>(value: T, ms = 300) {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), ms);
    return () => clearTimeout(timer);
  }, [value, ms]);
  return settled;
}
