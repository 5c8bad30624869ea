// Tells a broker that hangs from one that has much to say. While a load takes long, the
// broker is asked something that costs it nothing. If that gets no answer either, it is silent.
import { get } from "./api.js";

const probePause = 1000;
const probePatience = 1500;

let silent = false;
let probing = false;

export const isSilent = () => silent;

/** @param {() => void} onChange */
async function probe(onChange) {
  if (probing) return;
  probing = true;
  const overdue = setTimeout(() => {
    silent = true;
    onChange();
  }, probePatience);
  // A failure is for the load to report.
  await get("login").catch(() => {});
  clearTimeout(overdue);
  probing = false;
  if (silent) {
    silent = false;
    onChange();
  }
}

/** @param {() => void} onChange @returns {() => void} To be called when the load has ended. */
export function watchForSilence(onChange) {
  const probes = setInterval(() => probe(onChange), probePause);
  return () => clearInterval(probes);
}
