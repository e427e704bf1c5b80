import { Toast } from "@base-ui/react/toast";
import { X } from "lucide-react";

const manager = Toast.createToastManager();

export function toast(title: string, { bad, undo }: { bad?: boolean; undo?: () => void } = {}) {
  const onClick = () => {
    undo?.();
    manager.close(id);
  };
  const id = manager.add({ title, type: bad ? "bad" : undefined, actionProps: undo && { children: "Undo", onClick } });
}

export function Toasts() {
  return (
    <Toast.Provider toastManager={manager} timeout={10_000}>
      <Toast.Portal>
        <Toast.Viewport className="toasts">
          <List />
        </Toast.Viewport>
      </Toast.Portal>
    </Toast.Provider>
  );
}

function List() {
  return Toast.useToastManager().toasts.map((one) => (
    <Toast.Root key={one.id} toast={one} className="toast">
      <Toast.Title render={<p />} />
      <Toast.Action className="button" />
      <Toast.Close className="button icon" aria-label="Dismiss" aria-hidden={false}>
        <X />
      </Toast.Close>
    </Toast.Root>
  ));
}
