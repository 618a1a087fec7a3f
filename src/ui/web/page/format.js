// Figures and users' text, in the words of the command line.

/** @param {unknown} value a string, or {base64} for bytes that are not UTF-8 */
function decode(value) {
  const encoded = /** @type {{base64?: string} | null} */ (value)?.base64;
  return encoded ? new TextDecoder().decode(Uint8Array.from(atob(encoded), (byte) => byte.charCodeAt(0))) : String(value ?? "");
}

/** Controls and characters that reorder text are spelt out. @param {unknown} value */
export function text(value) {
  return decode(value).replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (character) => {
    const code = character.charCodeAt(0).toString(16).padStart(2, "0");
    return (code.length > 2 ? "\\u" : "\\x") + code;
  });
}

/** As a terminal would leave it, without its colours: a progress bar shows its last state. @param {unknown} value */
export function logText(value) {
  // eslint-disable-next-line no-control-regex
  const lines = decode(value).replace(/\x1b\[[0-9;?]*[A-Za-z]/g, "").split("\n");
  return lines.map((line) => (line.split("\r").filter(Boolean).pop() ?? "").split("\t").map(text).join("\t")).join("\n");
}

/** @param {string} words */
export function sentence(words) {
  return `${words.charAt(0).toUpperCase()}${words.slice(1)}.`;
}

/** @param {number} amount @param {unknown} [currency] */
export function money(amount, currency) {
  return `${amount.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 })} ${text(currency)}`.trim();
}

/** @param {number} value */
export function number(value) {
  return value.toLocaleString("en", { maximumFractionDigits: Math.abs(value) < 10 ? 2 : 1 });
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} bytes */
export function size(bytes) {
  const power = bytes < 1024 ? 0 : Math.min(5, Math.floor(Math.log2(bytes) / 10));
  const value = bytes / 1024 ** power;
  return bytes ? `${Number(value.toFixed(value < 10 ? 1 : 0))}${"BKMGTP"[power]}` : "0";
}

/** @param {number} fraction */
export function percent(fraction) {
  return `${Math.round(100 * fraction)}%`;
}

/** The two largest units. @param {number} seconds */
export function span(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  const parts = [Math.floor(whole / 86400), Math.floor(whole / 3600) % 24, Math.floor(whole / 60) % 60, whole % 60];
  const first = parts.findIndex(Boolean);
  const shown = parts.map((part, at) => (part && at <= first + 1 ? part + "dhms"[at] : ""));
  return shown.join("") || "0s";
}

/** To the nearest of its largest unit. @param {number} seconds */
export function roughly(seconds) {
  const unit = [86400, 3600, 60].find((each) => seconds >= each) ?? 1;
  return span(Math.round(seconds / unit) * unit);
}

/** @param {string} from @param {string} to */
export function between(from, to) {
  return span((Date.parse(to) - Date.parse(from)) / 1000);
}

/** @param {number} time in ms @param {"time" | "day" | "both"} detail */
export function moment(time, detail) {
  return new Date(time).toLocaleString(undefined, {
    ...(detail !== "time" && { month: "short", day: "numeric" }),
    ...(detail !== "day" && { hour: "2-digit", minute: "2-digit", hourCycle: "h23" }),
  });
}

/** The day is left out if it is today. @param {string} time @param {string} now */
export function clock(time, now) {
  return moment(Date.parse(time), new Date(time).toDateString() === new Date(now).toDateString() ? "time" : "both");
}
