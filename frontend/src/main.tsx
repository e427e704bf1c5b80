import { CSPProvider } from "@base-ui/react/csp-provider";
import { QueryClientProvider } from "@tanstack/react-query";
import { createRoot } from "react-dom/client";
import { App } from "./App";
import { cache } from "./api/client";
import { Boundary } from "./ui/States";
import { Toasts } from "./ui/Toasts";
import "./styles/app.css";

createRoot(document.getElementById("app") as HTMLElement).render(
  <QueryClientProvider client={cache}>
    <CSPProvider disableStyleElements>
      <Boundary>
        <App />
        <Toasts />
      </Boundary>
    </CSPProvider>
  </QueryClientProvider>,
);
