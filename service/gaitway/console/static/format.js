// Numbers and dates as text. A day is YYYY-MM-DD in UTC, as in the API.

const DAY_MS = 86_400_000;

export const number = (value) => value.toLocaleString("en");
export const count = (value, one, many = `${one}s`) => `${number(value)} ${value === 1 ? one : many}`;
export const percent = (share) => `${(100 * share).toFixed(1)}%`;
export const distance = (value) => value.toFixed(value >= 10 ? 2 : 3);
export const moment = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
export const dayFromNow = (days) => new Date(Date.now() + days * DAY_MS).toISOString().slice(0, 10);
export const daysUntil = (day) => Math.round((Date.parse(day) - Date.parse(dayFromNow(0))) / DAY_MS);
export const shortId = (id) => id.slice(0, 8);
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const size = (bytes) => (bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`);

/** What was typed with commas, semicolons or lines between the items. */
export const items = (text) => [...new Set(text.split(/[,;\t\n]/).map((item) => item.trim()))].filter(Boolean);

export function quality({ seconds, gait_cycles, view, height_px }) {
  return [
    seconds != null && `${seconds.toFixed(1)} s`,
    gait_cycles != null && `${gait_cycles.toFixed(1)} strides`,
    view && `${view} view`,
    height_px && `${height_px} px tall`,
  ]
    .filter(Boolean)
    .join(" · ");
}
