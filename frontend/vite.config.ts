import { readFileSync, writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import react from "@vitejs/plugin-react";
import { defineConfig, type Plugin } from "vite";

/** The server sends a file's .gz in its place. */
const gzipped: Plugin = {
  name: "gzipped",
  writeBundle({ dir }, bundle) {
    for (const name of Object.keys(bundle).filter((one) => /\.(js|css)$/.test(one))) {
      writeFileSync(`${dir}/${name}.gz`, gzipSync(readFileSync(`${dir}/${name}`), { level: 9 }));
    }
  },
};

export default defineConfig({
  base: "/static/app/",
  plugins: [react(), gzipped],
  logLevel: "warn",
  build: {
    outDir: "../static/app",
    emptyOutDir: true,
    assetsInlineLimit: 0, // the Content-Security-Policy allows no data: URL
    cssTarget: ["chrome123", "firefox120", "safari17.5"], // the first with light-dark()
    rolldownOptions: {
      // Django's own pages link to these two by name.
      input: ["index.html", "src/styles/pages.css", "src/styles/admin.css"],
      output: {
        assetFileNames: ({ names }) =>
          ["pages.css", "admin.css"].includes(names[0] ?? "") ? "[name][extname]" : "assets/[name]-[hash][extname]",
      },
    },
  },
});
