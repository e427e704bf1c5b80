import { Check, Copy, type LucideIcon } from "lucide-react";
import { type ComponentProps, useState } from "react";
import { toast } from "./Toasts";

type Props = ComponentProps<"button"> & { icon?: LucideIcon };

export function Button({ icon: Icon, children, className = "", ...rest }: Props) {
  return (
    <button type="button" className={`button ${className}`} {...rest}>
      {Icon && <Icon />}
      {children}
    </button>
  );
}

export function IconButton({ label, className = "", ...rest }: Props & { label: string }) {
  return <Button className={`icon ${className}`} aria-label={label} title={label} {...rest} />;
}

export function CopyButton({ text, label }: { text: string; label: string }) {
  const [copied, setCopied] = useState(false);
  async function copy() {
    try {
      await navigator.clipboard.writeText(text);
      setCopied(true);
      setTimeout(() => setCopied(false), 1500);
    } catch {
      toast("This browser allows copying only over HTTPS. Select the text instead.", { bad: true });
    }
  }
  return <IconButton icon={copied ? Check : Copy} label={copied ? "Copied" : label} onClick={copy} />;
}
