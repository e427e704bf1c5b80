import { Dialog as Base } from "@base-ui/react/dialog";
import { Menu as BaseMenu } from "@base-ui/react/menu";
import { type LucideIcon, X } from "lucide-react";
import type { ComponentProps, ReactElement, ReactNode } from "react";
import { Button, IconButton } from "./Buttons";
import { submitted } from "./Fields";

/** Open for as long as it is rendered. */
export function Dialog({ title, onClose, children }: { title: string; onClose: () => void; children: ReactNode }) {
  return (
    <Base.Root open onOpenChange={onClose}>
      <Base.Portal>
        <Base.Backdrop className="backdrop" />
        <Base.Popup className="dialog">
          <Base.Title>{title}</Base.Title>
          {children}
          <IconButton icon={X} label="Close" className="close" onClick={onClose} />
        </Base.Popup>
      </Base.Portal>
    </Base.Root>
  );
}

type Saving = ComponentProps<typeof Dialog> & { onSave: (field: (name: string) => string) => void };

export function FormDialog({ onSave, children, ...dialog }: Saving) {
  return (
    <Dialog {...dialog}>
      <form className="stack" onSubmit={submitted(onSave)}>
        {children}
        <div className="row end">
          <Button type="submit" className="primary">
            Save
          </Button>
        </div>
      </form>
    </Dialog>
  );
}

type Asking = { title: string; children: ReactNode; action: string; onConfirm: () => void; onClose: () => void };

export function Confirm({ title, children, action, onConfirm, onClose }: Asking) {
  function confirm() {
    onConfirm();
    onClose();
  }
  return (
    <Dialog title={title} onClose={onClose}>
      <p>{children}</p>
      <div className="row end">
        <Button onClick={onClose}>Cancel</Button>
        <Button className="danger" onClick={confirm}>
          {action}
        </Button>
      </div>
    </Dialog>
  );
}

export function Menu({ trigger, children }: { trigger: ReactElement; children: ReactNode }) {
  return (
    <BaseMenu.Root>
      <BaseMenu.Trigger render={trigger} />
      <BaseMenu.Portal>
        <BaseMenu.Positioner className="menu-place" align="start" sideOffset={4}>
          <BaseMenu.Popup className="menu">{children}</BaseMenu.Popup>
        </BaseMenu.Positioner>
      </BaseMenu.Portal>
    </BaseMenu.Root>
  );
}

export function MenuItem({ icon: Icon, children, ...rest }: BaseMenu.Item.Props & { icon: LucideIcon }) {
  return (
    <BaseMenu.Item className="menu-item" {...rest}>
      <Icon />
      {children}
    </BaseMenu.Item>
  );
}
