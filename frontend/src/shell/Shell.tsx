import { Dialog } from "@base-ui/react/dialog";
import { onlineManager } from "@tanstack/react-query";
import { PanelLeft, WifiOff } from "lucide-react";
import { createContext, type ReactNode, use, useLayoutEffect, useState, useSyncExternalStore } from "react";
import { useLocation } from "wouter";
import type { Api } from "../api/client";
import { IconButton } from "../ui/Buttons";
import { useMedia, useTheme } from "../ui/preferences";
import { Boundary } from "../ui/States";
import { Sidebar } from "./Sidebar";

const Frame = createContext<{ user: Api["SignedIn"]; openDrawer?: () => void } | null>(null);

export const useUser = () => use(Frame)?.user as Api["SignedIn"];

export function useThemedPage() {
  const { theme } = useTheme();
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme;
  }, [theme]);
}

export function Shell({ user, children }: { user: Api["SignedIn"]; children: ReactNode }) {
  const narrow = useMedia("(max-width: 800px)");
  const [open, setOpen] = useState(false);
  const [path] = useLocation();
  useThemedPage();
  return (
    <Frame value={{ user, openDrawer: narrow ? () => setOpen(true) : undefined }}>
      <div className="shell">
        <button type="button" className="skip button" onClick={() => document.querySelector("main")?.focus()}>
          Skip to the page
        </button>
        {narrow ? (
          <Dialog.Root open={open} onOpenChange={setOpen}>
            <Dialog.Portal>
              <Dialog.Backdrop className="backdrop" />
              <Dialog.Popup
                className="drawer"
                aria-label="Menu"
                onClick={(event) => (event.target as Element).closest("a") && setOpen(false)}
              >
                <Sidebar />
              </Dialog.Popup>
            </Dialog.Portal>
          </Dialog.Root>
        ) : (
          <Sidebar />
        )}
        <main tabIndex={-1}>
          <Offline />
          <Boundary key={path}>{children}</Boundary>
        </main>
      </div>
    </Frame>
  );
}

export function PageHeader({ title, children }: { title: string; children?: ReactNode }) {
  const openDrawer = use(Frame)?.openDrawer;
  useLayoutEffect(() => {
    document.title = `${title} · Trunkline`;
  }, [title]);
  return (
    <header className="page-header">
      {openDrawer && <IconButton icon={PanelLeft} label="Open the menu" onClick={openDrawer} />}
      <h1>{title}</h1>
      {children}
    </header>
  );
}

function Offline() {
  const online = useSyncExternalStore(onlineManager.subscribe, () => onlineManager.isOnline());
  if (online) return null;
  return (
    <p className="offline" role="status">
      <WifiOff /> You are offline. Trunkline will reconnect by itself.
    </p>
  );
}
