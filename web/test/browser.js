import { execFileSync, spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const QUIET = ["gpu", "quic", "background-networking", "component-update", "sync"].map((what) => `--disable-${what}`);

/** Starts the Chromium that `CHROMIUM` names, or the one on the path. */
export function launch() {
  const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath, args: [...QUIET, "--no-first-run"] });
}

/**
 * Starts `tenon ui`, from the binary that `TENON` names.
 * @param {string} journal
 */
export async function serve(journal) {
  const args = ["ui", journal, "--listen", "127.0.0.1:0"];
  const server = spawn(process.env.TENON ?? "tenon", args, { stdio: ["ignore", "pipe", "ignore"] });
  for await (const url of createInterface({ input: server.stdout })) return { url, stop: () => void server.kill() };
  throw new Error(`tenon ui ${journal} did not start`);
}
